"""guardband explore"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from guardband._cli import terminal
from guardband._cli.certify import CERTIFYING, deliver, prepare, task_for
from guardband._cli.command import FILES, command, provenance
from guardband._core.errors import InputError
from guardband._core.options import OPTIONS, SHOWING, Option, Options
from guardband._pipeline.certificate import Certificate
from guardband._workflows.explore.api import asked_of, certify_menu
from guardband._workflows.explore.targets import target_among

_NOT_FOR_MENUS = ("candidate", "skip_missing", "max_loss")
_IN_JSON = (
    *("confidence", "certified", "cause", "reason", "warnings", "notes"),
    *("table", "estimates", "threshold"),
)


@command(
    Option("metric", "NAME", "What to promise; precision by default."),
    Option(
        "targets",
        "LIST",
        "Your own, as in 0.8,0.9,0.95, chosen before looking. Fewer keep more.",
        if_repeated="Join the targets with commas.",
    ),
    Option("pick", "TARGET", "Give this line's certificate in place of the menu."),
    OPTIONS["task"].with_help("binary (default), multilabel, selective, boxes or regions."),
    *(name for name in CERTIFYING if name not in _NOT_FOR_MENUS),
    OPTIONS["output"].with_help("With --pick, save the certificate."),
    *SHOWING,
    arguments=[FILES],
)
def explore(names: Sequence[str], options: Options) -> int:
    """Show a menu of targets, each with a certified threshold.

    The lines all hold together, so you may pick one after looking: run the same command with
    --pick. One target declared beforehand, with certify, keeps more.

    \b
    Examples:
      guardband explore labelled.csv --report menu.html
      guardband explore labelled.csv --pick 0.9 -o cert.json
      guardband explore labelled.csv --metric fpr --targets 1%,2%,5% --group country
      guardband explore answers.jsonl --task selective
    """
    task, pick = task_for(options), options["pick"]
    asked = asked_of(task, options["metric"], options["targets"], options)
    if pick is not None:
        pick = target_among(pick, asked)
    elif options["output"] is not None:
        raise InputError("-o saves the certificate of one line. Say which, as in --pick 0.9.")
    options = {**options, "require": list(asked.values())}
    request = prepare(task, names, options)
    with ExitStack() as stack:
        files = task.open_files(request, options, stack)
        menu = certify_menu(task, files, options, asked, has_own_targets=bool(options["targets"]))
    terminal.note(*files.remarks)
    source = provenance(names, files.columns)
    words = [w for n in ("metric", "targets") if options[n] for w in (f"--{n}", options[n])]
    menu = menu._with_origin(source=replace(source, command=(*source.command, *words)))
    if pick is not None:
        return deliver(menu.lines[pick], options)

    if options["report"] is not None:
        menu.report(options["report"], **terminal.about(options))
    certified = [target for target, cert in menu.lines.items() if cert.certified]
    if options["json"]:
        terminal.say_json({"lines": list(map(_as_json, menu.lines.values()))})
    else:
        steps = [f"To save a line, add --pick {t:.15g} -o cert.json" for t in certified[-1:]]
        terminal.say(terminal.text_of(menu, options, *steps))
    return 0 if certified else terminal.NO


def _as_json(cert: Certificate) -> dict[str, Any]:
    return {
        **vars(cert.requirements[0]),
        **{name: getattr(cert, name) for name in _IN_JSON},
        "thresholds": {str(part.name): part.threshold for part in cert.parts} or None,
    }
