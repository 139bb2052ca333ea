"""One folder and one line in the registry give a task everything that the others have."""

import html
import pickle
from pathlib import Path

import duckdb
import numpy as np
import pytest
from scipy.stats import norm
from toy_task import certify_outliers

import guardband as gb
from guardband._core import registry


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(registry.TASKS, "outliers", registry.Entry("toy_task"))


def draw(seed, distance=3, rows=1000):
    rng = np.random.default_rng(seed)
    labels = rng.random(rows) < 0.4
    return labels, (rng.normal(size=rows) + distance * labels) * rng.choice([-1, 1], rows)


@pytest.fixture
def cert():
    return certify_outliers(*draw(0), "recall >= 0.9")


def test_it_certifies_and_decides(cert):
    assert 0.9 <= norm.sf(cert.threshold - 3) < 0.95
    assert cert.predict([-5, 0.1, 5]).tolist() == [True, False, True]
    query = f"select {cert.sql('s')} from (values (-5), (0.1), (5)) as t(s)"
    assert duckdb.sql(query).fetchall() == [(True,), (False,), (True,)]
    assert certify_outliers(*draw(0, rows=20), "recall >= 0.9").cause == "too_few_rows"


def test_it_is_stored(cert, tmp_path):
    cert.save(tmp_path / "cert.json")
    assert gb.load(tmp_path / "cert.json") == cert == pickle.loads(pickle.dumps(cert))


def test_it_is_audited(cert):
    assert gb.audit(*draw(1, rows=20_000), cert).verdict == "holds"
    assert gb.audit(*draw(1, distance=2), cert).verdict == "broken"


def test_it_is_monitored(cert):
    monitor = gb.Monitor(cert)
    assert not monitor.update(*draw(1))
    assert monitor.update(*draw(2, distance=1))


def test_it_is_reported(cert):
    pages = [cert.report(), gb.audit(*draw(1), cert).report(), gb.Monitor(cert).report()]
    assert all("recall" in page for page in pages)
    assert f"at least {cert.threshold} from 0" in html.unescape(pages[0])
    assert "on new data, recall is at least 90%, with 90% confidence" in " ".join(str(cert).split())


def test_it_is_on_the_command_line(cert, cli):
    for name, (labels, scores) in {"rows": draw(0), "worse": draw(1, distance=1)}.items():
        lines = [f"{s!r},{y:d}\n" for s, y in zip(scores.tolist(), labels.tolist(), strict=True)]
        Path(f"{name}.csv").write_text("score,label\n" + "".join(lines))
    cli("certify rows.csv --task outliers -r recall>=0.9 -o cert.json --report report.html")
    assert gb.load("cert.json").rule == cert.rule
    assert "decision" in cli("apply cert.json worse.csv").stdout
    cli("audit cert.json worse.csv", status=1)
    cli("monitor cert.json worse.csv", status=1)
    cli("certify rows.csv --task outliers -r recall>=0.9 --group label", status=2)
