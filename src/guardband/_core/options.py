"""The table of options. It gives the flags, the checks, the refusals and the "reproduce" call."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from guardband._core import registry, validate
from guardband._core.errors import InputError
from guardband._core.labels import as_one_column, as_one_value
from guardband._core.requirements import Requirement

Options: TypeAlias = Mapping[str, Any]  # values by the names in the table

# The sections of a command's help, in order.
COMMON = "Options"
DESIGN = "If the rows are no plain random sample"
TASKS = "For some tasks"
READING = "Reading the file"
METHOD = "The method, and what is recorded"
REPORT = "At the head of the report"
SECTIONS = (COMMON, DESIGN, TASKS, READING, METHOD, REPORT)

_LONGEST_LITERAL = 30  # items in a list that the "reproduce" call spells out


@dataclass(frozen=True)
class Option:
    """A keyword argument in Python, a flag on the command line, or both."""

    name: str
    metavar: str | None = None  # None for a switch
    help: str | None = None  # None if there is no flag
    section: str = COMMON
    flags: tuple[str, ...] = ()  # where they do not follow from the name
    type: Any = str  # of its value on the command line
    repeatable: bool = False
    if_repeated: str | None = None  # the remedy, where dropping a value would falsify the promise
    default: Any = None
    check: Callable[[Any, str], Any] | None = None
    is_data: bool = False  # it holds the user's data, such as a value for each row

    @property
    def flag(self) -> str:
        return self.flags[0] if self.flags else "--" + self.name.replace("_", "-")

    def is_given(self, value: Any) -> bool:
        is_default = isinstance(value, str | int | float) and value == self.default
        return value is not None and not is_default

    def with_help(self, help: str) -> "Option":
        return replace(self, help=help)


def switch(name: str, help: str | None = None, section: str = COMMON) -> Option:
    return Option(name, None, help, section, default=False, check=validate.flag)


def _column(name: str, flag: str, help: str, section: str = COMMON) -> Option:
    return Option(name, "COL", help, section, flags=(flag,), is_data=True)


def _numbers_in(value: Any, name: str) -> Any:
    if not isinstance(value, str):
        return value
    return [float(validate.exact(text, f"Each of the {name}")) for text in value.split(",")]


def _names_in(value: Any, name: str) -> Any:
    return [text.strip() for text in value.split(",")] if isinstance(value, str) else value


_TABLE = (
    # What is asked.
    Option(
        "require",
        "TEXT",
        'Such as "precision>=0.9". Repeat for several.',
        flags=("--require", "-r"),
        repeatable=True,
    ),
    Option("confidence", "SHARE", "0.9 by default."),
    Option("task", "TASK", f"{', '.join(registry.command_line_tasks())}. The first by default."),
    Option(
        "attempts",
        "N",
        "How many tries you may make; they share the risk.",
        METHOD,
        type=int,
        default=1,
        check=partial(validate.whole, least=1, most=10**6),
    ),
    Option(
        "seed",
        "N",
        "Fixes every random draw; 0 by default.",
        METHOD,
        type=int,
        default=0,
        check=validate.whole,
    ),
    Option("model", "NAME", "A name to record.", METHOD, check=validate.model_name),
    # The rows.
    Option("data", is_data=True),
    Option("score", "COL", "The score column. For several, repeat or use 'p_*'.", repeatable=True),
    Option("label", "COL", "The label column, or a file or folder of labels.", repeatable=True),
    Option(
        "pos_label",
        "VALUE",
        'The positive label. Repeat for several, or give ">=2".',
        flags=("--positive",),
        repeatable=True,
        check=lambda labels, _: as_one_value(labels),
    ),
    Option(
        "groups",
        "COL",
        "The column that names each row's group. Repeat to combine.",
        flags=("--group",),
        repeatable=True,
        check=lambda groups, _: as_one_column(groups),
        is_data=True,
    ),
    switch("lower_is_positive", "A low score means positive, as a distance does.", READING),
    switch("blank_is_negative", "A row with no score counts, and is never flagged.", READING),
    Option("missing", "VALUE", "Another value that means a blank cell.", READING, repeatable=True),
    Option("negative", "VALUE", "A label that does mean negative.", READING, repeatable=True),
    Option("decimal", "MARK", "'.' or ',', where 1,234 is ambiguous.", READING),
    Option("sheet", "NAME", "The sheet of a workbook.", READING),
    Option("encoding", "NAME", "Of a text file, such as cp1251.", READING),
    Option("key", "COL", "Pairs a file of scores with one of labels.", READING, repeatable=True),
    Option("predicted", "COL", "Selective: the answer, which is right if it is the label.", TASKS),
    # The sampling design.
    Option(
        "sampled",
        "TEXT",
        'Such as "100% of score >= 0.5, 5% of the rest", or a column of chances.',
        DESIGN,
        if_repeated="Join the clauses with commas.",
    ),
    Option("chances", flags=("--sampled",), is_data=True),  # where `checked` puts such a column
    Option(
        "lowest_rate",
        "SHARE",
        "With a column of chances, the least that any row could have.",
        DESIGN,
        check=lambda rate, name: float(validate.share(rate, name)),
    ),
    Option("prevalence", "SHARE", "The true share of positives, for cases and controls.", DESIGN),
    _column("weights", "--weight", "Each row's amount. It needs --cap.", DESIGN),
    _column("units", "--unit", "Each row's customer, patient or question.", DESIGN),
    Option(
        "cap",
        "N",
        "The most that a row or unit counts for; pooled, the most labels.",
        DESIGN,
        type=float,
    ),
    _column("counts", "--count", "How many identical, independent rows each stands for.", DESIGN),
    Option(
        "unused",
        "COL",
        "This column says nothing about the sampling.",
        DESIGN,
        repeatable=True,
        check=lambda names, _: [names] if isinstance(names, str) else list(names),
    ),
    # The method.
    Option("maximize", "METRIC", "What to choose the threshold by.", METHOD),
    Option("thresholds", "LIST", "Test only these, as in 0.5,0.7.", METHOD, check=_numbers_in),
    Option("fwer", "NAME", "holm, bonferroni or fixed_sequence.", METHOD),
    Option("starts", "N", "How many starts a fixed sequence has.", METHOD, type=int),
    Option(
        "bound",
        "NAME",
        "dirichlet, wsr, hoeffding, bernstein, hoeffding_bentkus or binomial.",
        METHOD,
    ),
    # For some tasks.
    switch("shared", "One threshold that holds in every group.", TASKS),
    Option(
        "costs",
        "LIST",
        "Such as miss=50,false_alarm=1. For tiers or candidates, 1,9,50 or 'cost_*'.",
        TASKS,
    ),
    Option("method", "NAME", "Multilabel: rcps, crc or ltt.", TASKS),
    Option("average", "HOW", "Multilabel: row, pooled or label.", TASKS, default="row"),
    Option("empty", "HOW", "Multilabel: skip, perfect or zero.", TASKS),
    Option(
        "ignore",
        "VALUE",
        "Multilabel: marks unlabelled cells.",
        TASKS,
        type=float,
        repeatable=True,
        check=lambda labels, _: as_one_value(labels),
    ),
    Option("candidate", "COL", "Choose: names each row's model or prompt.", TASKS),
    Option("classes", "LIST", "The class of each score column, in order.", TASKS, check=_names_in),
    Option("alpha"),
    Option("max_loss", "N", "Choose: the largest possible loss.", TASKS, type=float, default=1.0),
    Option("candidates", is_data=True),
    Option("p_values", is_data=True),
    switch("skip_missing", "Choose: a blank is a row skipped at random, not a failure.", TASKS),
    Option("background", "CLASS", "Multilabel: the class that is left out, or none.", TASKS),
    switch("adaptive", "Multilabel: each row's cut follows its own probabilities.", TASKS),
    Option("iou", "SHARE", "Boxes: the least IoU of a match; 0.5 by default.", TASKS),
    switch("per_class", "Boxes: a threshold for each class, or each of --classes.", TASKS),
    Option("overlap", "SHARE", "Regions: how much of one must be flagged to find it.", TASKS),
    Option("regions", "HOW", "Regions: connected or numbered.", TASKS),
    # Audits.
    Option("threshold", "SCORE", "The threshold that is in use."),
    Option("decision", "COL", "Or a column of decisions, with no scores."),
    _column("baseline", "--baseline", 'The old decisions, or such as "old_score>=0.4".'),
    Option("margin", "SHARE", "How much worse it may be: 0.02, or recall=0.02."),
    # Monitors.
    Option("state", "FILE", "Resume from this file if it exists, and save to it.", type=Path),
    Option("false_alarm", "SHARE", "Over its whole life; 0.05 by default."),
    switch("ordered", "The rows are in time order."),
    switch("unordered", "The rows are not in time order."),
    _column("ids", "--id", "Names each row, so that it counts only once."),
    switch("scores_only", "Ignore any labels, and see if the scores have moved."),
    # Studies.
    Option("budget", "N", "The most labels to ask for.", type=int),
    Option("labels", "FILE", "A sheet that came back under another name.", repeatable=True),
    Option("format", "KIND", "Of the sheets: csv (default) or xlsx."),
    switch("finish", "Certify now. Missing labels count against the rule."),
    # Plans.
    Option("auc", "SHARE", "The expected area under the ROC curve."),
    Option("precision", "SHARE", "Expected at some threshold."),
    Option("recall", "SHARE", "Expected at that same threshold."),
    Option("pilot", "FILE", "A few labelled rows, in place of those."),
    Option("keep", "TEXT", "What the threshold must also achieve.", repeatable=True),
    Option("chance", "SHARE", "The chance of a certificate; 0.8 by default.", default=0.8),
    Option("n", "ROWS", "Ask what these support.", flags=("--n", "-n"), type=int),
    # Estimates.
    _column("human", "--human", "The human labels, blank where nobody looked."),
    _column("judge", "--judge", "The judge's verdict, grade or probability."),
    _column("baseline_judge", "--baseline-judge", "The judge's values for that system."),
    Option("scale", "LOW,HIGH", "The range of graded labels, such as 1,5."),
    Option("width", "SHARE", "Plan an estimate whose interval is this wide."),
    Option("agreement", "SHARE", "With --width, how often the judge agrees with people."),
    # Output.
    Option("output", "FILE", "Save the certificate.", flags=("--output", "-o"), type=Path),
    Option("report", "FILE", "Write an HTML report.", type=Path),
    switch("json", "Print JSON."),
    switch("verbose", "Also print the method and the assumptions."),
    Option("title", "TEXT", "Its title.", REPORT),
    Option("author", "NAME", "Who answers for it.", REPORT),
    Option("intended_use", "TEXT", "What the model is for.", REPORT),
    Option("period", "TEXT", "When the data was gathered.", REPORT),
)
OPTIONS = {option.name: option for option in _TABLE}
_DEFAULTS = {option.name: option.default for option in _TABLE}

EVERY_TASK = ("confidence", "attempts", "seed", "model")
ABOUT = ("title", "author", "intended_use", "period")
SHOWING = ("report", "json", "verbose", *ABOUT)
SAMPLING = ("sampled", "lowest_rate", "prevalence", "weights", "units", "cap")
GRID = ("thresholds", "fwer", "starts", "bound")
FILE_FORMAT = ("missing", "decimal", "sheet", "encoding")
LABELLED_FILE = (
    "score",
    "label",
    "pos_label",
    "negative",
    *FILE_FORMAT,
    "key",
    "unused",
    "predicted",
)


def checked(given: Options) -> dict[str, Any]:
    """Return every option in the table, with its checked value or its default."""
    options = dict(_DEFAULTS)
    for name, value in given.items():
        if value is not None:
            check = OPTIONS[name].check
            options[name] = value if check is None else check(value, name)
    if isinstance(options["require"], Iterator):  # it is read more than once
        options["require"] = list(options["require"])
    sampled = options["sampled"]
    if sampled is not None and (
        options["lowest_rate"] or not isinstance(sampled, str | float | int)
    ):
        options["sampled"], options["chances"] = None, sampled
    return options


def refuse(given: Options, names: Collection[str], reason: str, *, as_flags: bool = False) -> None:
    """Raise if one of the named options is given, as it would otherwise be silently ignored."""
    for name in names:
        has_chances = name == "sampled" and given.get("chances") is not None
        if has_chances or OPTIONS[name].is_given(given.get(name)):
            spelling = OPTIONS[name].flag if as_flags else name
            raise InputError(f"{spelling} has no use {reason}. Leave it out.")


def as_flags(message: str) -> str:
    """Respell advice such as method='ltt' for the command line."""

    def respell(found: re.Match[str]) -> str:
        option = OPTIONS.get(found[1])
        return f"{option.flag} {found[2]}" if option and option.help else found[0]

    return re.sub(r"\b(\w+)='(\w+)'", respell, message)


def python_call(function: str, arguments: Sequence[str], given: Options) -> str:
    """Write a call with these options. Data and other large values appear as variable names."""
    keywords = []
    for name, value in given.items():
        option = OPTIONS[name]
        if option.is_given(value):
            names_columns = isinstance(value, str) or given.get("data") is not None
            is_variable = name == "data" or (option.is_data and not names_columns)
            literal = None if is_variable else _literal(value)
            keywords.append(f"{name}={literal or name}")
    return f"guardband.{function}({', '.join([*arguments, *keywords])})"


def command_words(given: Options) -> list[str]:
    """Write these options as the words of a command."""
    words = []
    for name, value in given.items():
        option = OPTIONS[name]
        if option.is_given(value):
            is_list = option.repeatable and isinstance(value, list | tuple)
            for item in value if is_list else [value]:
                words += [option.flag] if item is True else [option.flag, str(item)]
    return words


def _literal(value: Any, *, is_nested: bool = False) -> str | None:
    """Return Python source for a plain value, or for a short list or dict of them."""
    if getattr(value, "size", _LONGEST_LITERAL + 1) <= _LONGEST_LITERAL:
        value = value.tolist() if hasattr(value, "tolist") else None
    if isinstance(value, Requirement):
        value = str(value)
    if isinstance(value, float) and value - value != 0:
        return f"float('{value}')"
    if isinstance(value, str | int | float):
        return repr(value)
    if is_nested or not isinstance(value, list | tuple | dict) or len(value) > _LONGEST_LITERAL:
        return None
    keys = [_literal(key, is_nested=True) for key in value]
    if not isinstance(value, dict):
        return None if None in keys else f"[{', '.join(map(str, keys))}]"
    items = [_literal(item, is_nested=True) for item in value.values()]
    pairs = (f"{key}: {item}" for key, item in zip(keys, items, strict=True))
    return None if None in keys + items else f"{{{', '.join(pairs)}}}"
