"""A monitor for each kind of certificate. Run this file to write their results anew."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from pins import plain, write
from populations import columns
from problems import PROBLEMS, certificate
from support import DATA

import guardband as gb

PATH = DATA / "monitors.json"
TOTALS = ("wealth", "total_loss", "alarm_at", "light_by", "rows_fed", "unflagged_fed")


def feed(monitor, asked, week, skill, rows=300, ids=False, ordered=True, **options):
    """One week's labelled rows, and its scores. With ids, a week repeats some of the last's."""
    options["ordered"] = ordered
    labels, scores, declared = asked.on(seed=week, skill=skill, rows=rows).population.draw()
    if scores is None:
        monitor.update_losses(labels[:, monitor.certificate.candidate], batch_id=week, **options)
        return
    given = columns(declared) | {"batch_id": week}
    if ids:
        given["ids"] = np.arange(len(labels)) + week * rows * 4 // 5
    monitor.update(labels, scores, **given, **options)
    given.pop("weights", None)
    monitor.update_scores(scores, **given)


def state(monitor):
    with tempfile.TemporaryDirectory() as folder:
        monitor.save(Path(folder, "state.json"))
        return json.loads(Path(folder, "state.json").read_text())


def gauge(saved):
    """A share that is watched for drift: its band, and the best bet on each way out of it."""
    bets = [max(saved[way]["logs"], default=None) for way in ("rising", "falling")]
    return [saved["mark"], saved["low"], saved["high"], *bets]


def result(monitor):
    """The alarms and the warning of drift, with the bets behind them."""
    saved = state(monitor)
    return plain(
        {
            "alarms": list(monitor.alarms.values()),
            "drift": monitor.drift,
            "batches": monitor.batches,
            "watches": [[watch[name] for name in TOTALS] for watch in saved["watches"]],
            "gauges": saved["drift"] and [gauge(each) for each in saved["drift"]["gauges"]],
        }
    )


def watched(name, false_alarm=0.05, **options):
    """After a week like the certificate's rows, and after three more with a worse model."""
    monitor = gb.Monitor(certificate(name), false_alarm=false_alarm)
    feed(monitor, PROBLEMS[name], 1, 2.5, **options)
    first = [monitor.alarm, monitor.drift]
    for week in (2, 3, 4):
        feed(monitor, PROBLEMS[name], week, 0.2, **options)
    return {"at first": first, **result(monitor)}


def cases():
    for name in PROBLEMS:
        yield name, partial(watched, name)
    for name in ("plain", "weights", "groups", "sets", "three tiers", "losses"):
        yield f"{name}, unordered", partial(watched, name, ordered=False)
    for name in ("plain", "weights", "groups", "sets", "three tiers"):
        yield f"{name}, ids", partial(watched, name, ids=True)
    yield "plain, few false alarms", partial(watched, "plain", false_alarm=0.001)
    yield "thinned, other rates", partial(watched, "thinned", sampled="80% of negatives")


if __name__ == "__main__":
    write(PATH, {name: call() for name, call in cases()})
