import dataclasses
import hashlib
import json
import os
import pickle
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kinds import MAKERS, decisions, made
from support import DATA, ROOT, binormal

import guardband as gb

STORED = DATA / "format_1"


def resealed(fields):
    """The file's text, with the checksum that docs/certificates.md describes."""
    fields = {key: value for key, value in fields.items() if key != "checksum"}
    numbers_as_floats = json.loads(json.dumps(fields), parse_int=float)
    text = json.dumps(numbers_as_floats, sort_keys=True, separators=(",", ":"))
    checksum = hashlib.sha256(re.sub(r"-0\.0\b", "0.0", text).encode()).hexdigest()
    return json.dumps({**fields, "checksum": checksum})


@pytest.mark.parametrize("kind", MAKERS)
def test_saving_loses_nothing(kind, tmp_path):
    cert = made(kind)
    cert.save(tmp_path / "cert.json")
    back = gb.load(tmp_path / "cert.json")
    assert (back, str(back), back.to_json()) == (cert, str(cert), cert.to_json())
    assert "NaN" not in cert.to_json()
    assert [path.name for path in tmp_path.iterdir()] == ["cert.json"]


def assert_nothing_is_lost(path, cert):
    stored, again = json.loads(path.read_text()), json.loads(cert.to_json())
    for old, new in zip([stored, *stored["parts"]], [again, *again["parts"]], strict=True):
        for key in old.keys() - {"format_version", "checksum", "parts"}:
            assert new[key] == old[key]


@pytest.mark.parametrize("kind", json.loads((STORED / "decisions.json").read_text()))
def test_files_of_format_1_open_whole(kind):
    cert = gb.load(STORED / f"{kind}.json")
    assert decisions(cert) == json.loads((STORED / "decisions.json").read_text())[kind]
    assert_nothing_is_lost(STORED / f"{kind}.json", cert)
    assert not getattr(cert.design, "blank_is_failure", False)
    assert (cert.version, type(cert.design), type(cert.rule)) == (
        "0.1.0",
        type(made(kind).design),
        type(made(kind).rule),
    )


@pytest.mark.parametrize("kind", MAKERS)
def test_files_of_format_2_open_whole(kind):
    path = DATA / "format_2" / f"{kind}.json"
    cert = gb.load(path)
    assert decisions(cert) == json.loads((path.parent / "decisions.json").read_text())[kind]
    assert_nothing_is_lost(path, cert)


def test_pickles_from_the_release_of_format_1_open():
    objects = pickle.loads((STORED / "objects.pickle").read_bytes())
    assert objects.pop("monitor").update([1, 0] * 50, [9] * 100)
    assert objects == {kind: gb.load(STORED / f"{kind}.json") for kind in objects}


def test_the_same_input_gives_the_same_json():
    for kind, make in MAKERS.items():
        assert make().to_json() == made(kind).to_json()
    fields = json.loads(made("binary").to_json())
    assert (fields["format_version"], fields["version"]) == (3, gb.__version__)
    assert fields["design"] == {"kind": "random_rows"}
    assert fields["rule"]["threshold"] == fields["threshold"]


NEWER = {
    "a field": lambda f: f.update(sampled="10% of negatives"),
    "a method": lambda f: f.update(method="order_statistics+magic"),
    "a task": lambda f: f.update(task="ranking"),
    "a design": lambda f: f.update(design={"kind": "snowball"}),
    "a design's field": lambda f: f["design"].update(rate=0.1),
    "a rule": lambda f: f["rule"].update(kind="ladder"),
    "a rule's field": lambda f: f["rule"].update(inverted=True),
    "a setting": lambda f: f["settings"].update(weights="amount"),
    "a bound": lambda f: f["settings"].update(bound="magic"),
    "a requirement's field": lambda f: f["requirements"][0].update(among="adults"),
}


@pytest.mark.parametrize("within", ["certificate", "part", "monitor"])
@pytest.mark.parametrize("addition", NEWER)
def test_what_could_change_the_promise_is_refused(addition, within, tmp_path):
    path, load = tmp_path / "c", gb.Monitor.load if within == "monitor" else gb.load
    (gb.Monitor(made("groups")) if within == "monitor" else made("groups")).save(path)
    fields = json.loads(path.read_text())
    edited = fields.get("certificate", fields)
    if within == "part":
        edited = fields["parts"][0]
        edited |= {"rule": {"kind": "threshold"}, "design": {"kind": "random_rows"}}
    NEWER[addition](edited)
    path.write_text(resealed(fields))
    with pytest.raises(gb.InputError, match=r"made by a newer release.*Upgrade"):
        load(path)


@pytest.mark.parametrize(("name", "load"), [("binary", gb.load), ("monitor", gb.Monitor.load)])
def test_an_unknown_field_is_refused_in_format_1_too(name, load, tmp_path):
    fields = json.loads((STORED / f"{name}.json").read_text())
    (tmp_path / "c").write_text(resealed(fields | {"sampled": "10% of negatives"}))
    with pytest.raises(gb.InputError, match="newer release: it has the field 'sampled'"):
        load(tmp_path / "c")


def test_a_later_release_may_add_what_only_informs(tmp_path):
    fields = json.loads(made("binary").to_json())
    fields["counts"]["days"], fields["curve"]["colour"], fields["version"] = 3, "red", "9.0"
    (tmp_path / "c").write_text(resealed(fields))
    assert gb.load(tmp_path / "c").threshold == made("binary").threshold


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_monitor_resumes(version):
    monitor = gb.Monitor.load(DATA / f"format_{version}" / "monitor.json")
    assert (monitor.alarm, dict(monitor.batches)) == (False, {"monday": 100})
    assert monitor.update([1, 0] * 50, [9] * 100)


def test_the_same_decisions_in_a_new_process(tmp_path):
    joblib = pytest.importorskip("joblib")
    certs = [made(kind) for kind in MAKERS]
    (tmp_path / "pickled").write_bytes(pickle.dumps(certs))
    joblib.dump(certs, tmp_path / "dumped")
    for index, cert in enumerate(certs):
        cert.save(tmp_path / f"{index}.json")
    program = f"""
import json, pickle, joblib, guardband, kinds
saved = [guardband.load(f"{{index}}.json") for index in range({len(certs)})]
ways = pickle.load(open("pickled", "rb")), joblib.load("dumped"), saved
print(json.dumps([list(map(kinds.decisions, certs)) for certs in ways]))
"""
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=env)
    assert json.loads(output) == [list(map(decisions, certs))] * 3


def test_it_cannot_be_changed():
    with pytest.raises(dataclasses.FrozenInstanceError):
        made("binary").threshold = 0
    for mapping in (made("binary").counts, made("binary").estimates, made("groups").thresholds):
        with pytest.raises(TypeError):
            mapping["rows"] = 0


def test_its_size_does_not_grow_with_the_rows():
    assert len(gb.certify(*binormal(500_000), "precision >= 0.9").to_json()) < 20_000


def test_a_reformatted_file_opens(tmp_path):
    fields = json.loads(made("binary").to_json())
    (tmp_path / "c").write_text(json.dumps(fields, indent=4, sort_keys=True), encoding="utf-8-sig")
    assert gb.load(tmp_path / "c") == made("binary")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: json.dumps(f)[:-40], "damaged"),
        (lambda f: "", "damaged"),
        (lambda f: "[]", "not a guardband certificate"),
        (lambda f: "[" * 100_000, "damaged"),
        (lambda f: json.dumps(f | {"threshold": 0.1}), "changed after saving"),
        (lambda f: json.dumps(f | {"threshold": float("nan")}), "not a finite number"),
        (lambda f: json.dumps(f | {"format_version": 99}), "newer.*Upgrade"),
        (lambda f: resealed(f | {"threshold": None}), "threshold and the verdict disagree"),
        (lambda f: resealed(f | {"threshold": 0.1}), "disagree with the rule"),
        (lambda f: resealed(f | {"threshold": "0.5"}), "damaged.*threshold"),
    ],
)
def test_a_damaged_file_is_refused(damage, message, tmp_path):
    (tmp_path / "c").write_text(damage(json.loads(made("binary").to_json())))
    with pytest.raises(gb.InputError, match=message):
        gb.load(tmp_path / "c")


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-3, 10**30)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5)
    | st.sampled_from(["binary", "triage", "losses", "multilabel", "selective", "crc", "ltt"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=3,
)


@settings(max_examples=400)
@given(st.sampled_from(list(MAKERS)), st.data())
@pytest.mark.slow
def test_any_edit_gives_a_usable_certificate_or_a_clear_error(tmp_path, kind, data):
    place = fields = json.loads(made(kind).to_json())
    while True:
        key = data.draw(st.sampled_from(list(place) if type(place) is dict else range(len(place))))
        if not (isinstance(place[key], dict | list) and place[key] and data.draw(st.booleans())):
            break
        place = place[key]
    if data.draw(st.booleans()):
        place[key] = data.draw(VALUES)
    else:
        del place[key]
    (tmp_path / "c").write_text(resealed(fields))
    try:
        cert = gb.load(tmp_path / "c")
    except gb.InputError as error:
        assert str(tmp_path) in str(error)  # noqa: PT017
    else:
        assert "ertified" in str(cert)
        assert "ertified" in cert._repr_html_()


def words(cert):
    return " ".join(cert.details().split())


def test_a_partial_certificate_promises_only_its_certified_parts():
    assert "at least 90% in every group that has a rule, all at once" in words(made("groups"))
    cert = gb.certify_triage(*binormal(1000), ["precision >= 0.999", "recall >= 0.9"])
    promise = words(cert).partition("Why not")[0]
    assert promise.startswith("Partly certified: on new data, recall (reviewed positives count")
    assert "precision" not in promise


def test_it_states_the_assumptions_that_options_add():
    assert "candidates were fixed without looking" in words(made("grid"))
    assert "the limit is 1 for loss" in words(made("losses"))
    assert "more than 3 labels" in words(made("pooled"))
