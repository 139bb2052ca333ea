"""Made the folders here with commit 9b8d8a7, and ../format_1/pickles with 87fc859.

Run it with that commit's src and these tests on PYTHONPATH. Files of a past release stay as they
are: this is a record, and a pattern for the next format.
"""

import json
import os
import pickle
import shutil
import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import stored
from first_column import FirstColumn
from pinned_monitors import feed
from pinned_routes import PRICES, results_table
from pins import command, write, write_csv
from populations import Population
from problems import PROBLEMS
from support import DATA
from test_certificate import resealed

import guardband as gb
from guardband.sklearn import CertifiedThresholdClassifier

VERSION = 2 if hasattr(gb, "Study") else 1
HERE = DATA / f"format_{VERSION}"
CERTIFICATES = [
    *("weighted units", "weighted queue", "unseen band", "groups of units", "groups of cases"),
    *("costs", "lower", "lower queue", "two columns", "shared by weight", "triage with a cap"),
    *("triage of one side", "lower triage by weight", "abstention by group", "routing by group"),
    *("abstention among classes", "two tiers", "lower tiers", "lower sets", "masks"),
    *("each label by crc", "each label by wsr", "losses", "losses by crc"),
]
LABELS, SCORES, SITES = Population(digits=0, groups=2).draw()
results = {}


def coarse(name):
    """Few distinct scores make a short curve, and so a small file."""
    cert = PROBLEMS[name].on(digits=0).solve()
    return cert if cert.certified or "one side" in name else PROBLEMS[name].on(digits=1).solve()


def place(folder, name, suffix):
    (HERE / folder).mkdir(exist_ok=True)
    return HERE / folder / f"{stored.file_name(name)}.{suffix}"


def half_way(name):
    """The monitors with ids have met a worse model already."""
    monitor, ids = gb.Monitor(coarse(name)), stored.MONITORS[name]
    if VERSION == 1:
        labels, scores, declared = PROBLEMS[name].on(seed=1, rows=200).population.draw()
        monitor.update(labels, scores, groups=declared.get("groups"), batch_id="first")
        return monitor
    for week, skill in [(1, 2.5), (2, -2 if ids else 2.5)]:
        feed(monitor, PROBLEMS[name], week, skill, rows=200, ids=ids)
    return monitor


def certificates():
    yield from ((name, coarse(name)) for name in CERTIFICATES)
    yield "refused with parts", gb.certify(LABELS, SCORES, "f1 >= 0.99", **SITES)
    yield "study", gb.Study(SCORES, "precision >= 0.8", budget=200).run(LABELS.__getitem__)
    write_csv(Path("results.csv"), results_table("blanks"))
    blanks = np.where(np.arange(len(SCORES)) % 50, SCORES, np.nan)
    write_csv(Path("rows.csv"), {"score": SCORES, "label": np.where(LABELS, "fraud", "fine")})
    write_csv(Path("blanks.csv"), {"score": blanks, "label": LABELS * 1})
    for name, words in {
        "choose": f"results.csv --task choose -r accuracy>=0.8 {PRICES}",
        "command": "rows.csv -r sensitivity>=0.8 --positive fraud --model v3 --attempts 2",
        "blank is negative": "blanks.csv -r recall>=0.8 --blank-is-negative",
    }.items():
        command("certify", *words.split(), "-o", "cert.json")
        yield name, gb.load("cert.json")


def save_studies():
    for name, (require, population) in stored.STUDIES.items():
        labels, scores, declared = population.draw()
        study, path = (
            gb.Study(scores, require, budget=240, **declared),
            place("studies", name, "json"),
        )
        study.tell(rows := study.ask(), labels[rows])
        study.tell(rows := study.ask()[::2], labels[rows])
        study.save(path)
        results[f"studies/{name}"] = stored.study_goes_on(path, name)
    stored.write_pool()
    words = "pool.csv -r precision>=0.8 --budget 240 --score score --group site --positive fraud"
    command("sample", *words.split(), "--state", "study.json")
    stored.label_a_round()
    # The state names its pool by an absolute path, which would hold on one machine only.
    state = json.loads(Path("study.json").read_text())
    state["command"]["files"] = ["pool.csv"]
    place("sample", "study", "json").write_text(resealed(state) + "\n")
    shutil.copy("study_round2.csv", HERE / "sample")
    results["sample/study"] = stored.command_goes_on()


def pickles():
    names = ["groups", "triage", "abstention among classes", "each label"]
    if VERSION == 2:
        names += ["weighted units", "routing", "three tiers", "shared", "masks", "pooled"]
        baseline = {"baseline": SCORES >= 1, "margin": 0.05, "require": "precision >= 0.8"}
        yield "audit", gb.audit(LABELS, SCORES, 1.5, **baseline, **SITES)
    yield from ((f"certificate {name}", coarse(name)) for name in names)
    yield "certificate part", coarse("groups").parts[1]
    yield "certificate refused", gb.certify(LABELS, SCORES, "f1 >= 0.99")
    losses, fractions = np.tile([0.5, 0.1], (200, 1)), [Fraction(1, 3), Fraction(2, 3)]
    yield "certificate fraction", gb.certify_losses(losses, 0.2, method="ltt", candidates=fractions)
    names = ["groups", "triage", "sets"] if VERSION == 1 else ["plain", "groups", "units", "sets"]
    yield from ((f"monitor {name}", half_way(name)) for name in names)
    estimator = CertifiedThresholdClassifier(FirstColumn(), "precision >= 0.7")
    labels, scores, _ = Population().draw()
    yield "estimator", estimator.fit(scores[:, None], labels * 1)
    yield "plan", gb.plan("precision >= 0.8", prevalence=0.2, auc=0.95, n=500)
    yield "backtest", gb.backtest(LABELS, SCORES, "recall >= 0.8", repeats=5)
    yield "table", gb.tables.Table(40, 5, 10, 145)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, thing in pickles():
            place("pickles", name, "pickle").write_bytes(pickle.dumps(thing, protocol=4))
            results[f"pickles/{name}"] = stored.of_pickle(thing, name, VERSION)
        if VERSION == 2:
            for name, cert in certificates():
                cert.save(place("certificates", name, "json"))
                results[f"certificates/{name}"] = stored.of_certificate(cert, name)
            for name in stored.MONITORS:
                (monitor := half_way(name)).save(place("monitors", name, "json"))
                results[f"monitors/{name}"] = stored.monitor_goes_on(monitor, name)
            save_studies()
    write(HERE / "results.json", results)
