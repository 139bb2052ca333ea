import copy

import numpy as np
import pytest
from support import LABELS, SCORES, binormal

import guardband as gb

CERT = gb.certify(LABELS, SCORES, "precision >= 0.9")


def flagged(rows, precision, rng):
    return rng.random(rows) < precision, np.ones(rows)


@pytest.mark.parametrize(("healthy", "limit"), [(0, 150), (100_000, 400)])
@pytest.mark.slow
def test_median_delay_after_precision_drops(healthy, limit):
    rng, delays = np.random.default_rng(0), []
    for _ in range(20):
        before = gb.Monitor(CERT)
        if healthy and before.update(*flagged(healthy, 0.92, rng), ordered=True):
            continue
        for _ in range(15):
            monitor = copy.deepcopy(before)
            assert monitor.update(*flagged(4000, 0.8, rng), ordered=True)
            delays.append(monitor.alarms["precision >= 0.9"] - healthy)
    assert np.median(delays) <= limit


def test_batching_and_saving_change_nothing(tmp_path):
    labels, scores = flagged(900, 0.85, np.random.default_rng(1))
    whole, parts = gb.Monitor(CERT), gb.Monitor(CERT)
    assert whole.update(labels, scores, ordered=True)
    for start in range(0, 900, 150):
        parts.update(labels[start : start + 150], scores[:150], batch_id=start, ordered=True)
        parts.save(tmp_path / "state.json")
        parts = gb.Monitor.load(tmp_path / "state.json")
    assert (parts.alarms, len(parts.batches)) == (whole.alarms, 6)


def test_a_batch_is_known_by_its_id_and_not_its_values():
    monitor, batch = gb.Monitor(CERT), ([1, 0, 1], [1, 1, 1])
    monitor.update(*batch, batch_id="monday")
    with pytest.warns(UserWarning, match="monday"):
        monitor.update(*batch, batch_id="monday")
    monitor.update(*batch, batch_id="tuesday")
    assert monitor.batches == {"monday": 3, "tuesday": 3}


def test_a_sorted_batch_alarms_only_on_its_totals():
    scores = np.linspace(0.51, 1, 1000)
    with pytest.warns(UserWarning, match="sorted"):
        assert not gb.Monitor(CERT).update(
            np.arange(1000) % 100 >= np.where(scores < 0.6, 40, 1), scores, ordered=True
        )
    with pytest.warns(UserWarning, match="sorted"):
        assert gb.Monitor(CERT).update(np.arange(1000) >= 250, np.ones(1000), ordered=True)


def test_every_task_is_quiet_on_like_rows_and_alarms_on_worse():
    groups = {"groups": np.arange(1500) % 2}
    for function, shape, require, options in [
        (gb.certify, 1500, "recall >= 0.9", groups),
        (gb.certify_triage, 1500, ["precision >= 0.9", "npv >= 0.95"], {}),
        (gb.certify_selective, 1500, "accuracy >= 0.9", {}),
        (gb.certify_multilabel, (1500, 4), "recall >= 0.9", {"average": "label"}),
        (gb.certify_multilabel, (1500, 4), "precision >= 0.8", {"average": "pooled"}),
        (gb.certify_multilabel, (1500, 4), "recall >= 0.9", {"method": "crc"}),
    ]:
        monitor = gb.Monitor(function(*binormal(shape), require, **options))
        extra = groups if options is groups else {}
        assert not monitor.update(*binormal(shape, 1), **extra)
        assert monitor.update(*binormal(shape, 2, shift=0), **extra)
    assert "CRC" in str(monitor)


def test_your_own_losses():
    monitor = gb.Monitor(gb.certify_losses(np.ones((200, 1)), 2, method="rcps", max_loss=10))
    assert not monitor.update_losses([1, 2] * 100)
    assert monitor.update_losses([2, 6] * 200)


def test_labels_are_read_as_when_certifying():
    cert = gb.certify(np.where(LABELS, "spam", "ham"), SCORES, "precision >= 0.9", pos_label="spam")
    assert not gb.Monitor(cert).update(["spam"] * 50, [1] * 50)
    assert not gb.Monitor(cert).update([True] * 50, [1] * 50)
    assert gb.Monitor(cert).update(["ham"] * 50, [1] * 50)
    with pytest.raises(gb.InputError, match="'spam'"):
        gb.Monitor(cert).update([1, 0], [1, 1])


def test_there_is_nothing_to_watch_without_a_certificate():
    with pytest.raises(gb.NotCertifiedError):
        gb.Monitor(gb.certify(LABELS, -SCORES, "precision >= 0.9"))
