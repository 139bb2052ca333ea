"""No output may replace a study's state, a monitor's state or a label sheet."""

from pathlib import Path

import pandas as pd
import pytest

import guardband as gb

KEPT = ["w.json", "s.json", "s_round1.csv", "x_round1.xlsx", "resaved.csv"]


@pytest.fixture
def files(cli, rows):
    cli("certify rows.csv -r precision>=0.8 -o c.json")
    cli("monitor c.json rows.csv --state w.json")
    for state in ("s.json", "x.json --format xlsx"):
        cli("sample rows.csv -r precision>=0.8 --budget 100 --seed 0 --state", state)
    pd.read_csv("s_round1.csv").iloc[:, ::-1].to_csv("resaved.csv", encoding="utf-16")
    before = [Path(name).read_bytes() for name in KEPT]
    yield
    assert [Path(name).read_bytes() for name in KEPT] == before


def test_every_command_refuses(cli, files):
    for command in [
        "certify rows.csv -r precision>=0.8 -o",
        "certify rows.csv -r precision>=0.8 --report",
        "apply c.json rows.csv -o",
        "audit c.json rows.csv --report",
        "monitor c.json rows.csv --report",
        "report c.json -o",
        "sample --state x.json --finish -o",
    ]:
        for name in KEPT:
            assert f"Writing {name} would destroy" in cli(command, name, status=2).stderr
    for _ in range(2):
        cli("apply c.json rows.csv -o decided.xlsx")


def test_every_method_refuses(rows, files):
    cert = gb.load("c.json")
    monitor, study = gb.Monitor(cert), gb.Study(rows[1], "precision >= 0.8", budget=100)
    own = {monitor.save: "w.json", study.save: "s.json"}
    for save in (cert.save, cert.report, monitor.report, *own):
        for name in set(KEPT) - {own.get(save)}:
            with pytest.raises(gb.InputError, match="would destroy"):
                save(name)


def test_a_new_study_does_not_replace_paid_labels(rows):
    labels, scores = rows
    first, second = (gb.Study(scores, "precision >= 0.8", budget=100, seed=0) for _ in range(2))
    first.run(labels.__getitem__, save_to="paid.json")
    with pytest.raises(gb.InputError, match=r"Study\.load"):
        second.run(labels.__getitem__, save_to="paid.json")
    assert gb.Study.load("paid.json", scores).labels == first.labels
