"""What stored certificates, monitors, studies and pickles do, in the form that is recorded."""

import csv
import json
from pathlib import Path

import numpy as np
import pinned_audits
import pinned_forecasts
import pinned_monitors
import pinned_studies
from pins import command, plain, write_csv
from populations import Population
from problems import PROBLEMS, SIDES

import guardband as gb

# The problem behind each monitor, and whether its rows have ids.
MONITORS = {
    "plain": True,
    "weights": False,
    "units": False,
    "queue": False,
    "groups": True,
    "triage": False,
    "routing": False,
    "sets": False,
    "pooled": False,
    "three tiers": True,
    "losses": False,
}
STUDIES = {
    "precision": ("precision >= 0.85", Population(digits=3)),
    "lower npv": ("npv >= 0.9", Population(digits=3, lower=True)),
    "groups": ("precision >= 0.7", Population(digits=3, groups=2)),
    "triage": (SIDES, Population(digits=3, skill=3.5)),
    "accuracy": ("accuracy >= 0.9", Population("answers", digits=3)),
}
POOL = Population(digits=3, groups=2, skill=3)


def file_name(name):
    return name.replace(" ", "_")


def decisions(cert, name):
    """On new rows shaped as the certificate's were, with a dash where it has no rule."""
    if cert.task == "losses":
        return repr(cert.candidate)
    population = PROBLEMS.get(name, PROBLEMS["plain"]).on(seed=1, rows=40, digits=1).population
    _, scores, declared = population.draw()
    if name == "blank is negative":
        scores[::4] = np.nan
    found = []
    for row in range(len(scores) if scores.ndim < 3 else 2):
        needs_groups = "groups" in declared and not name.startswith("shared")
        groups = declared["groups"][row : row + 1] if needs_groups else None
        try:
            decided = np.ravel(cert.predict(scores[row : row + 1], groups=groups)).tolist()
            found.append("".join(str(int(d) if isinstance(d, bool) else d) for d in decided))
        except gb.NotCertifiedError:
            found.append("-")
    return " ".join(found)


def of_certificate(cert, name):
    fields = ("certified", "cause", "threshold", "thresholds", "name", "confidence", "counts")
    found = {field: getattr(cert, field) for field in fields}
    return plain(found | {"decisions": decisions(cert, name)})


def monitor_goes_on(monitor, name):
    """How it stands, and then after three weeks with a worse model."""
    before = [list(monitor.alarms.values()), monitor.drift]
    for week in (3, 4, 5):
        pinned_monitors.feed(monitor, PROBLEMS[name], week, 0.2, rows=200, ids=MONITORS[name])
    return {"before": before, **pinned_monitors.result(monitor)}


def first_monitor_goes_on(monitor, name):
    """With only what the release of format 1 offered."""
    before = list(monitor.alarms.values())
    labels, scores, declared = PROBLEMS[name].on(seed=3, skill=0.2).population.draw()
    monitor.update(labels, scores, groups=declared.get("groups"), batch_id="last", ordered=True)
    return plain([before, list(monitor.alarms.values()), monitor.batches])


def study_goes_on(path, name):
    labels, scores, declared = STUDIES[name][1].draw()
    study = gb.Study.load(path, scores, groups=declared.get("groups"))
    return {"before": len(study.labels), **pinned_studies.finished(study, labels)}


def write_pool():
    """The labellers read each row's truth from the pool's column `item`."""
    _, scores, declared = POOL.draw()
    items = np.arange(len(scores))
    write_csv(Path("pool.csv"), {"item": items, "score": scores, "site": declared["groups"]})


def label_a_round():
    """Fills in the newest sheet of `guardband sample` in this folder, and hands it back."""
    sheet, labels = max(Path().glob("study_round*.csv")), POOL.draw()[0]
    rows = list(csv.DictReader(sheet.read_text(encoding="utf-8-sig").splitlines()))
    filled = {name: [row[name] for row in rows] for name in rows[0]}
    words = ["fraud" if labels[int(item)] else "fine" for item in filled["item"]]
    write_csv(sheet, filled | {"label": words})
    command("sample", "--state", "study.json")


def command_goes_on():
    """Finishes the study in this folder, whose last sheet was handed out."""
    write_pool()
    for _ in range(5):
        if not Path("study_certificate.json").exists():
            label_a_round()
    rounds = json.loads(Path("study.json").read_text())["rounds"]
    cert = gb.load("study_certificate.json")
    return {"rounds": list(map(len, rounds)), **pinned_studies.outcome(cert)}


def of_pickle(thing, name, version):
    if isinstance(thing, gb.Certificate):
        return of_certificate(thing, name.removeprefix("certificate "))
    if isinstance(thing, gb.Monitor):
        goes_on = first_monitor_goes_on if version == 1 else monitor_goes_on
        return goes_on(thing, name.removeprefix("monitor "))
    if name == "estimator":
        features = np.linspace(-1, 4, 12)[:, None]
        answers = [thing.predict(features)]
        if version > 1:  # before that, it gave the model's own scores
            answers.append(thing.decision_function(features))
        return plain([thing.threshold_, thing.certificate_.threshold, thing.require, *answers])
    if name == "plan":
        fields = ("possible", "auc", "rows", "fewest_rows", "n", "chance_at_n", "chances")
        return plain([thing.strictest.target, *(getattr(thing, field) for field in fields)])
    if name == "table":
        return plain([thing.tp, thing.fp, thing.fn, thing.tn, thing.precision, thing.f1])
    return {"audit": pinned_audits.result, "backtest": pinned_forecasts.of_backtest}[name](thing)
