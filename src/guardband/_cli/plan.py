"""guardband plan"""

from contextlib import ExitStack
from dataclasses import replace

from guardband._cli import terminal
from guardband._cli.command import command
from guardband._core import options as option_table
from guardband._core.options import LABELLED_FILE, OPTIONS, Options
from guardband._pipeline.task import task_named
from guardband._workflows.plan.api import make_plan

_FOR_A_PILOT = (*LABELLED_FILE, "weights", "units", "lowest_rate")


@command(
    *("require", "confidence", OPTIONS["task"].with_help("binary (default) or selective.")),
    replace(OPTIONS["prevalence"], help="The share of positive rows.", section=option_table.COMMON),
    *("auc", "precision", "recall", "pilot", "keep", "chance", "n", *_FOR_A_PILOT),
    *("sampled", "cap", "lower_is_positive", "attempts", "seed", "json"),
    *("width", "agreement"),
)
def plan(options: Options) -> int:
    """Estimate how many labels a promise takes.

    \b
    Examples:
      guardband plan -r "precision>=0.9" --prevalence 0.2 --auc 0.95
      guardband plan -r "recall>=0.95" --prevalence 2% --auc 0.97 --keep "precision>=0.08"
      guardband plan -r "precision>=0.9" --pilot first_labels.csv --n 2000
      guardband plan --width 0.05 --prevalence 0.8 --agreement 0.9
    """
    if options["pilot"] is None:
        option_table.refuse(options, _FOR_A_PILOT, "without --pilot", as_flags=True)
        result = make_plan(None, options)
    else:
        from guardband._io.request import request_for

        task = task_named(options["task"] or "binary")
        with ExitStack() as stack:
            pilot = task.open_files(
                request_for([options["pilot"]], options, task.layout), options, stack
            )
            result = make_plan(pilot, options)
        terminal.note(*pilot.remarks)
    (terminal.say_json if options["json"] else terminal.say)(result)
    return 0 if result.possible else terminal.NO
