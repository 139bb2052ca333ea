"""Every task, under every design, in every operation: it works, or it is refused truthfully."""

import inspect
import pickle
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from first_column import FirstColumn
from objects import drawn_boxes, drawn_regions
from populations import DESIGNS, Population, columns

import guardband as gb
from guardband._core import registry
from guardband._core.options import EVERY_TASK, LABELLED_FILE, OPTIONS
from guardband.sklearn import CertifiedThresholdClassifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# The shape of each task's rows, and what is asked of them.
ASKED = {
    "binary": ("scores", ["recall >= 0.7"]),
    "triage": ("scores", ["precision >= 0.7", "npv >= 0.85"]),
    "selective": ("answers", ["accuracy >= 0.85"]),
    "multilabel": ("sets", ["recall >= 0.8"]),
    "cascade": ("three tiers", ["accuracy >= 0.8"]),
    "choose": ("three tiers", ["accuracy >= 0.7"]),
    "losses": ("losses", 0.3),
}
# These take images, not rows, and each has the options that its images need.
OF_OBJECTS = {"boxes": (drawn_boxes, {}), "regions": (drawn_regions, {"overlap": 0.5})}
SAMPLES = {design: {"design": design} for design in DESIGNS if design != "unseen band"}
SAMPLES |= {"groups": {"groups": 2}, "lower": {"lower": True}}
# Rates by a class that depends on the model, or by a score where there is none.
MEANINGLESS = {("cascade", "thinned")} | {
    (task, sample)
    for task in ("choose", "losses")
    for sample in ("thinned", "queue", "weighted queue")
}
IN_PYTHON = [task for task in ASKED if task != "choose"]
EVERY_COMMAND = {*EVERY_TASK, *LABELLED_FILE, "blank_is_negative", "task", "output", "report"}


def drawn(task, sample, **changes):
    shape = ASKED[task][0]
    if shape not in ("scores", "answers") and "sampled" in DESIGNS.get(sample, {}):
        labels, scores, _ = Population(shape, **{"rows": 900} | changes).draw()
        declared = DESIGNS[sample] | {"weights": np.ones(len(labels))}
        return labels, scores, {name: declared[name] for name in DESIGNS[sample]}
    if task == "losses" and sample == "lower":
        return *Population(shape, **{"rows": 900} | changes).draw()[:2], {"lower_is_positive": True}
    return Population(shape, **{"rows": 900, "digits": 3} | SAMPLES[sample] | changes).draw()


def takes(task, options):
    return set(options) <= set(registry.load_task(task).options)


def cells(tasks):
    pairs = ((task, each) for task in tasks for each in SAMPLES if (task, each) not in MEANINGLESS)
    return [pair for pair in pairs if takes(pair[0], drawn(*pair, rows=9)[2])]


@cache
def certificate(task, sample, **changes):
    labels, scores, declared = drawn(task, sample, **changes)
    function = getattr(gb, registry.load_task(task).function)
    data = [labels] if scores is None else [labels, scores]
    declared |= {"method": "rcps"} if task == "losses" else {}
    return function(*data, ASKED[task][1], **declared, attempts=2, seed=3)


def assert_advice_is_accepted(text, task):
    """Each flag or keyword that a message offers is one that this task takes."""
    by_flag = {option.flag: name for name, option in OPTIONS.items()}
    advised = {by_flag.get(flag, flag) for flag in re.findall(r"(?<![\w-])--[a-z][a-z-]+", text)}
    advised |= set(re.findall(r"\b([a-z_]+)=", text)) & set(OPTIONS)
    assert advised <= {*registry.load_task(task).options, *EVERY_COMMAND}, text


def test_every_task_is_here():
    assert {*ASKED, *OF_OBJECTS} == set(registry.TASKS)


@pytest.mark.parametrize("name", [*IN_PYTHON, *OF_OBJECTS])
def test_a_function_takes_its_tasks_options(name):
    task = registry.load_task(name)
    parameters = inspect.signature(getattr(gb, task.function)).parameters
    assert set(parameters) == {*task.arguments, *task.options, *EVERY_TASK}


@pytest.mark.parametrize(("task", "sample"), cells(IN_PYTHON))
def test_in_python(task, sample, tmp_path):
    cert, (labels, scores, declared) = certificate(task, sample), drawn(task, sample)
    assert cert.certified, cert.reason

    names = dict(zip(registry.load_task(task).arguments, (labels, scores), strict=False))
    assert eval(cert.call, {"guardband": gb, **names, **declared}) == cert

    cert.save(tmp_path / "cert.json")
    assert gb.load(tmp_path / "cert.json") == cert == pickle.loads(pickle.dumps(cert))

    labels, scores, declared = drawn(task, sample, seed=1)
    given = columns(declared)
    if scores is None:
        labels = labels[:, cert.candidate]
    else:
        assert len(cert.predict(scores, groups=given.get("groups"))) == len(labels)
    audit = gb.audit(labels, scores, cert, **given)
    assert audit.verdict in ("holds", "undecided")
    monitor = gb.Monitor(cert)
    assert not monitor.update(labels, scores, **given)
    assert pickle.loads(pickle.dumps(monitor)).batches == monitor.batches
    for shown in (cert, audit, monitor):
        assert_advice_is_accepted(str(shown), task)


@pytest.mark.slow
@pytest.mark.parametrize(("task", "sample"), cells(IN_PYTHON))
def test_every_page_is_drawn(task, sample):
    cert = certificate(task, sample)
    labels, scores, declared = drawn(task, sample, seed=1)
    labels = labels[:, cert.candidate] if scores is None else labels
    monitor = gb.Monitor(cert)
    monitor.update(labels, scores, **columns(declared))
    for shown in (cert, gb.audit(labels, scores, cert, **columns(declared)), monitor):
        assert "<img" in shown.report()


@pytest.mark.parametrize("changes", [{"rows": 12}, {"skill": 0.01}], ids=["few rows", "no skill"])
@pytest.mark.parametrize(("task", "sample"), cells(IN_PYTHON))
def test_a_refusal_has_a_cause_and_usable_advice(task, sample, changes):
    cert = certificate(task, sample, **changes)
    assert cert.certified or (cert.cause and cert.reason)
    assert_advice_is_accepted(str(cert), task)


@pytest.mark.slow
@pytest.mark.parametrize("operation", ["plan", "backtest"])
@pytest.mark.parametrize(("task", "sample"), cells(IN_PYTHON[:-1]))
def test_forecasts(task, sample, operation):
    labels, scores, declared = drawn(task, sample)
    declared.pop("groups", None)
    require = ASKED[task][1][0]
    supported = {"plan": ("binary", "selective"), "backtest": ("binary", "selective", "multilabel")}

    def forecast():
        if operation == "plan":
            return gb.plan(require, task=task, pilot=(labels, scores), **declared).rows
        return gb.backtest(labels, scores, require, task=task, repeats=3, **declared)

    if task in supported[operation]:
        assert forecast()
    else:
        with pytest.raises(gb.InputError, match=task):
            forecast()


def write_rows(name, task, sample, **changes):
    """Write a file, and return the flags that declare its design."""
    labels, scores, declared = drawn(task, sample, **changes)
    table = {"label": labels * 1, "score": scores}
    if task == "multilabel":
        table = {f"{k}_{tag}": v[:, i] for k, v in table.items() for i, tag in enumerate("abcd")}
    elif labels.ndim == 2:
        tiers = ["small", "medium", "large"]
        table = {f"correct_{tier}": 1 * labels[:, i] for i, tier in enumerate(tiers)}
        if task == "cascade":
            table |= {f"confidence_{tier}": scores[:, i] for i, tier in enumerate(tiers[:2])}
    table |= columns(declared)
    lines = zip(*(column.tolist() for column in table.values()), strict=True)
    Path(name).write_text("".join(",".join(map(str, line)) + "\n" for line in [table, *lines]))
    flags = []
    for option, value in declared.items():
        value = option if option in table else value
        flags += [OPTIONS[option].flag] if value is True else [OPTIONS[option].flag, value]
    return flags, declared


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("task", [t for t in registry.command_line_tasks() if t in ASKED])
def test_on_the_command_line(task, sample, cli):
    flags, declared = write_rows("rows.csv", task, sample)
    asked = [word for text in ASKED[task][1] for word in ("-r", text)]
    asked += ["--costs", "1,9,50"] if task == "choose" else []
    command = ("certify rows.csv --attempts 2 --seed 3 -o cert.json --task", task, asked, flags)
    if not takes(task, declared):
        refusal = cli(*command, status=2).stderr
        refused = [name for name in declared if not takes(task, [name])]
        assert any(OPTIONS[name].flag in refusal for name in refused)
        assert not Path("cert.json").exists()
        return
    if (task, sample) in MEANINGLESS:
        refusal = cli(*command, status=2).stderr
        assert "each row's chance" in refusal
        assert_advice_is_accepted(refusal, task)
        return
    assert_advice_is_accepted(cli(*command).output, task)
    cert = gb.load("cert.json")
    if task in IN_PYTHON:
        assert cert.rule.cutoffs == certificate(task, sample).rule.cutoffs
    cli(list(cert.source.command[1:]), "-o again.json")
    assert gb.load("again.json") == cert

    write_rows("fresh.csv", task, sample, seed=1)
    assert cli("audit cert.json fresh.csv", status=None).exit_code in (0, 1)
    cli("monitor cert.json fresh.csv --state state.json")
    applied = cli("apply cert.json fresh.csv", status=2 if task == "choose" else 0)
    assert task == "choose" or len(applied.stdout.splitlines()) > 100


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("task", OF_OBJECTS)
def test_objects(task, sample, cli):
    (draw, options), (flags, declared) = OF_OBJECTS[task], write_rows("rows.csv", "binary", sample)
    if not takes(task, declared):
        refusal = cli("certify rows.csv -r recall>=0.7 --task", task, flags, status=2).stderr
        assert any(OPTIONS[name].flag in refusal for name in declared if not takes(task, [name]))
        return
    entry, given = registry.load_task(task), {"units": np.arange(300) // 2} if declared else {}
    function, names = (
        getattr(gb, entry.function),
        dict(zip(entry.arguments, draw(300), strict=True)),
    )
    cert = function(*names.values(), "recall >= 0.7", cap=5, **options, **given)
    assert cert.certified
    assert eval(cert.call, {"guardband": gb, **names, **given}) == cert
    cert.save("cert.json")
    assert gb.load("cert.json") == cert == pickle.loads(pickle.dumps(cert))
    audit, monitor = gb.audit(*draw(300, 1), cert, **given), gb.Monitor(cert)
    assert audit.verdict in ("holds", "undecided")
    assert not monitor.update(*draw(300, 1), **given)
    refused = function(*draw(6), "recall >= 0.7", cap=5, **options)
    assert refused.cause
    for shown in (cert, pickle.loads(pickle.dumps(audit)), monitor, refused):
        assert_advice_is_accepted(str(shown), task)
    with pytest.raises(gb.InputError, match=task):
        gb.backtest(*drawn("binary", "plain")[:2], "recall >= 0.7", task=task)


def test_new_pickles_name_no_private_module():
    labels, scores, _ = drawn("binary", "plain")
    cert = certificate("binary", "groups")
    things = [
        *(certificate(task, "plain") for task in IN_PYTHON),
        gb.Monitor(cert),
        gb.audit(labels, scores, 1.0, require="recall >= 0.5"),
        gb.plan("recall >= 0.8", prevalence=0.3, auc=0.9),
        gb.backtest(labels, scores, "recall >= 0.8", repeats=3),
        CertifiedThresholdClassifier(FirstColumn(), "recall >= 0.8").fit(scores[:, None], labels),
    ]
    assert [type(each) for each in things if b"guardband._" in pickle.dumps(each)] == []
