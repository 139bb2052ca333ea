"""What earlier releases saved or pickled must open whole, and do what it did then."""

import json
import pickle
import shutil
from collections.abc import Mapping
from fractions import Fraction

import pytest
import stored
from pinned_monitors import feed, state
from pins import differences
from problems import PROBLEMS
from support import DATA

import guardband as gb

RECORDED = {v: json.loads((DATA / f"format_{v}" / "results.json").read_text()) for v in (1, 2)}
ENVELOPE = {"format", "format_version", "checksum"}
ROOTS = 1e-7


def names(folder, version=2):
    return [key.partition("/")[2] for key in RECORDED[version] if key.startswith(f"{folder}/")]


def path_of(folder, name, version=2):
    suffix = "pickle" if folder == "pickles" else "json"
    return DATA / f"format_{version}" / folder / f"{stored.file_name(name)}.{suffix}"


def fields_in(path):
    fields = json.loads(path.read_text(encoding="utf-8"))
    return {key: value for key, value in fields.items() if key not in ENVELOPE}


def unpickled(name, version):
    return pickle.loads(path_of("pickles", name, version).read_bytes())


def assert_holds(value, saved, place="it"):
    """Each saved field is an attribute or a key of the value, which may have more."""
    if isinstance(saved, dict):
        if isinstance(value, Mapping):
            value = {str(key): each for key, each in value.items()}
        for key, each in saved.items():
            own = value[key] if isinstance(value, dict) else getattr(value, key)
            assert_holds(own, each, f"{place}.{key}")
    elif isinstance(saved, list):
        assert len(value) == len(saved), place
        for index, (own, each) in enumerate(zip(value, saved, strict=True)):
            assert_holds(own, each, f"{place}[{index}]")
    else:
        assert value == saved, place


PICKLES = [(name, version) for version in RECORDED for name in names("pickles", version)]


@pytest.mark.parametrize("name", names("certificates"))
def test_a_certificate_opens_whole_and_decides_as_it_did(name, tmp_path):
    path = path_of("certificates", name)
    cert = gb.load(path)
    cert.save(tmp_path / "again.json")
    again = gb.load(tmp_path / "again.json")
    assert again == cert
    assert str(again) == str(cert) != ""
    for each in (cert, again, pickle.loads(pickle.dumps(cert))):
        assert_holds(each, fields_in(path))
        found = stored.of_certificate(each, name)
        assert not differences(found, RECORDED[2][f"certificates/{name}"])


@pytest.mark.parametrize("name", names("monitors"))
def test_a_monitor_opens_whole_and_goes_on(name, tmp_path):
    path = path_of("monitors", name)
    monitor, saved = gb.Monitor.load(path), fields_in(path)
    monitor.save(tmp_path / "again.json")
    assert_holds(monitor, {key: saved[key] for key in ("certificate", "false_alarm", "batches")})
    del saved["certificate"]
    assert_holds(fields_in(tmp_path / "again.json"), saved)
    again = gb.Monitor.load(tmp_path / "again.json")
    assert again.certificate == monitor.certificate
    assert str(again) == str(monitor) != ""
    for each in (monitor, again):
        found = stored.monitor_goes_on(each, name)
        assert not differences(found, RECORDED[2][f"monitors/{name}"], ROOTS)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", names("monitors"))
def test_a_monitor_skips_a_batch_that_it_was_fed(name):
    monitor = gb.Monitor.load(path_of("monitors", name))
    before = state(monitor)
    feed(monitor, PROBLEMS[name], 2, 0.2, rows=200, ids=stored.MONITORS[name])
    assert state(monitor) == before


@pytest.mark.parametrize("name", names("studies"))
def test_a_study_opens_whole_and_goes_on(name, tmp_path):
    path, (_, scores, declared) = path_of("studies", name), stored.STUDIES[name][1].draw()
    study = gb.Study.load(path, scores, groups=declared.get("groups"))
    assert str(study)
    assert_holds(study.labels, fields_in(path)["labels"])
    study.save(tmp_path / "again.json")
    assert_holds(fields_in(tmp_path / "again.json"), fields_in(path))
    for each in (path, tmp_path / "again.json"):
        assert not differences(stored.study_goes_on(each, name), RECORDED[2][f"studies/{name}"])


@pytest.mark.slow
def test_a_study_goes_on_from_a_sheet_that_was_handed_out(tmp_path, monkeypatch):
    shutil.copytree(DATA / "format_2" / "sample", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    assert not differences(stored.command_goes_on(), RECORDED[2]["sample/study"])


@pytest.mark.parametrize(("name", "version"), PICKLES)
def test_a_pickle_opens_and_does_what_it_did(name, version):
    thing = unpickled(name, version)
    again = pickle.loads(pickle.dumps(thing))
    assert str(again) == str(thing) != ""
    for each in (thing, again):
        found = stored.of_pickle(each, name, version)
        assert not differences(found, RECORDED[version][f"pickles/{name}"], ROOTS)


CAN_BE_SAVED = [each for each in PICKLES if each[0].startswith(("certificate", "monitor"))]


@pytest.mark.parametrize(("name", "version"), CAN_BE_SAVED)
def test_what_was_pickled_can_be_saved(name, version, tmp_path):
    thing, path = unpickled(name, version), tmp_path / "saved.json"
    thing.save(path)
    if name == "certificate fraction":
        assert thing.candidate == Fraction(2, 3)
        assert gb.load(path).candidate == repr(thing.candidate)
        return
    back = gb.Monitor.load(path) if isinstance(thing, gb.Monitor) else gb.load(path)
    assert isinstance(thing, gb.Monitor) or back == thing
    found = stored.of_pickle(back, name, version)
    assert not differences(found, RECORDED[version][f"pickles/{name}"], ROOTS)


REPORTS = {
    "masks": lambda: gb.load(path_of("certificates", "masks")),
    "command": lambda: gb.load(path_of("certificates", "command")),
    "monitor": lambda: gb.Monitor.load(path_of("monitors", "plain")),
    "pickled audit": lambda: unpickled("audit", 2),
    "first pickled triage": lambda: unpickled("certificate triage", 1),
    "first pickled monitor": lambda: unpickled("monitor groups", 1),
}


@pytest.mark.parametrize("name", REPORTS)
@pytest.mark.slow
def test_it_makes_a_report(name):
    assert "</html>" in REPORTS[name]().report()
