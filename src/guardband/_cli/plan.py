"""guardband plan"""

from contextlib import ExitStack
from typing import Annotated, Any

import typer

from guardband._base import options
from guardband._base.errors import InputError
from guardband._cli import flags, terminal
from guardband._cli.flags import option
from guardband._explain import label_rates
from guardband._tasks import planning


def _share(name: str, help: str) -> Any:
    return option(name, metavar="SHARE", help=help)


def plan(
    context: typer.Context,
    require: flags.Require,
    confidence: flags.Confidence = None,
    prevalence: Annotated[str | None, _share("--prevalence", "The share of positive rows.")] = None,
    auc: Annotated[str | None, _share("--auc", "The expected area under the ROC curve.")] = None,
    precision: Annotated[str | None, _share("--precision", "Expected at some threshold.")] = None,
    recall: Annotated[str | None, _share("--recall", "Expected at that same threshold.")] = None,
    pilot: Annotated[
        str | None,
        option("--pilot", metavar="FILE", help="A few labelled rows, in place of those."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        option("--keep", metavar="TEXT", help="What the threshold must also achieve."),
    ] = None,
    chance: Annotated[
        str, _share("--chance", "The chance of a certificate; 0.8 by default.")
    ] = "0.8",
    n: Annotated[
        int | None, option("--n", "-n", metavar="ROWS", help="Ask what these support.")
    ] = None,
    score: flags.Score = None,
    label: flags.Label = None,
    positive: flags.Positive = None,
    sampled: flags.Sampled = None,
    weight: flags.Weight = None,
    unit: flags.Unit = None,
    cap: flags.Cap = None,
    missing: flags.Missing = None,
    decimal: flags.Decimal = None,
    sheet: flags.Sheet = None,
    encoding: flags.Encoding = None,
    key: flags.Key = None,
    lower_is_positive: flags.LowerIsPositive = False,
    attempts: flags.Attempts = 1,
    seed: flags.Seed = 0,
    json: flags.Json = False,
) -> None:
    """Estimate how many labels a promise takes.

    \b
    Examples:
      guardband plan -r "precision>=0.9" --prevalence 0.2 --auc 0.95
      guardband plan -r "recall>=0.95" --prevalence 2% --auc 0.97 --keep "precision>=0.08"
      guardband plan -r "precision>=0.9" --pilot first_labels.csv --n 2000
    """
    asked: dict[str, Any] = {"prevalence": prevalence, "auc": auc, "precision": precision}
    asked |= {"recall": recall, "chance": chance, "confidence": confidence or 0.9}
    asked |= {"lower_is_positive": lower_is_positive, "attempts": attempts}
    asked |= {"sampled": sampled, "cap": cap}
    with ExitStack() as stack:
        if pilot is None:
            reading = {"score": score, "label": label, "positive": positive, "missing": missing}
            reading |= {"decimal": decimal, "sheet": sheet, "encoding": encoding, "key": key}
            reading |= {"weight": weight, "unit": unit}
            options.unused("without --pilot", **{f"--{k}": v or None for k, v in reading.items()})
        else:
            from guardband._files import labelled, traps
            from guardband._files.request import request_for

            request = request_for([pilot], context.params)
            data, reader = labelled.read(request, stack, positive)
            terminal.note(*(reader.notes if reader else ()), *data.notes)
            asked["pilot"] = data.y_true, data.y_score
            asked |= data.others
            if reader is not None and sampled is None and prevalence is None:
                seen = traps.Labelling.of(
                    reader, len(data.y_true), lower_is_positive=lower_is_positive
                )
                if seen and label_rates.edges_of(seen.scores, seen.labelled):
                    described = label_rates.described(seen.scores, seen.labelled)
                    raise InputError(f"The pilot is no random sample. {described}")
        result = planning.plan(require, keep=keep or None, n=n, seed=seed, **asked)
    (terminal.say_json if json else terminal.say)(result)
    raise typer.Exit(0 if result.possible else terminal.NO)
