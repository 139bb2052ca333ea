"""Real engines, on loopback. Each gives the answer of the rows in memory."""

import json
import os
import shutil
import sys
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from group_types import EXPECTED, cases, certificate, table
from hypothesis import given, settings
from kinds import GROUPS, ROW, SETS, made
from pyarrow import parquet
from support import binormal

import guardband as gb

# One Spark and one Dask cluster serve all these tests, so they run in one process.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("engines")]

LARGE = 2_200_000  # more than the driver holds
TRIAGE = ["precision >= 0.9", "npv >= 0.97"]


@pytest.fixture(scope="module", params=["duckdb", "polars", "dask", "spark"])
def engine(request):
    """A function that opens a folder of Parquet files, and one that evaluates a rule on a frame."""
    if request.param == "duckdb":
        yield (
            lambda folder: duckdb.read_parquet(f"{folder}/*.parquet"),
            lambda frame, rule: [row[0] for row in frame.select(rule).fetchall()],
        )
    elif request.param == "polars":
        polars = pytest.importorskip("polars")
        yield (
            lambda folder: polars.scan_parquet(f"{folder}/*.parquet"),
            lambda frame, rule: frame.select(rule).collect().to_series().to_list(),
        )
    elif request.param == "dask":
        distributed = pytest.importorskip("dask.distributed")
        from dask import dataframe

        size = {"n_workers": 2, "threads_per_worker": 1, "processes": True}
        with (
            distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **size) as cluster,
            distributed.Client(cluster),
        ):
            yield dataframe.read_parquet, lambda _, rule: pa.array(rule.compute()).to_pylist()
    else:
        sql = pytest.importorskip("pyspark.sql")
        if not shutil.which("java"):
            pytest.skip("Spark needs Java 17, which is not installed")
        os.environ["PYSPARK_PYTHON"] = sys.executable
        options = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "3"}
        options |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
        with sql.SparkSession.builder.master("local[2]").config(map=options).getOrCreate() as spark:
            yield (
                lambda folder: spark.read.parquet(str(folder)),
                lambda frame, rule: [row[0] for row in frame.select(rule).collect()],
            )


def saved(folder, parts=1, **columns):
    whole, size = pa.table(columns), -(-len(next(iter(columns.values()))) // parts)
    folder.mkdir(exist_ok=True)
    for part in range(parts):
        parquet.write_table(whole.slice(part * size, size), folder / f"{part}.parquet")
    return folder


@cache
def large(shape):
    labels, scores = binormal(LARGE)
    if shape == "saturated":
        return labels, 1 / (1 + np.exp(-10 * scores - 5))
    return labels, {"plain": scores, "offset": scores + 1e6, "coarse": scores.round(1)}[shape]


@pytest.mark.parametrize("parts", [1, 7])
def test_small_frames(engine, tmp_path, parts):
    order = np.argsort(ROW[1]) if parts > 1 else slice(None)
    columns = {"is fraud": np.where(ROW[0], "yes", "No"), "p": ROW[1], "region": GROUPS}
    data = engine[0](saved(tmp_path, parts, **{k: v[order] for k, v in columns.items()}))
    names = "is fraud", "p"
    assert gb.certify(*names, "precision >= 0.9", data=data).threshold == made("binary").threshold
    assert gb.certify_triage(*names, TRIAGE, data=data).thresholds == made("triage").thresholds
    grouped = gb.certify(*names, "recall >= 0.9", groups="region", data=data)
    assert grouped.thresholds == made("groups").thresholds


@pytest.mark.parametrize(
    ("shape", "require", "parts"),
    [
        ("plain", "precision >= 0.9", 1),
        ("saturated", "precision >= 0.97", 3),
        ("offset", "recall >= 0.9", 4),
        ("coarse", "f1 >= 0.8", 2),
    ],
)
def test_large_frames(engine, tmp_path, shape, require, parts):
    labels, scores = large(shape)
    cert = gb.certify("y", "s", require, data=engine[0](saved(tmp_path, parts, y=labels, s=scores)))
    expected = gb.certify(labels, scores, require)
    assert expected.certified
    assert (cert.threshold, cert.table) == (expected.threshold, expected.table)


@pytest.mark.parametrize(
    ("labels", "scores", "message"),
    [
        ([1, 0, 1], [0.1, None, 0.3], "score .* in 1 row"),
        ([1, 0, 1], [None, np.nan, np.inf], "score .* in 2 rows"),
        ([1, None, 0], [0.1, 0.2, 0.3], "label .* in 1 row"),
        ([1, np.nan, 0], [0.1, 0.2, 0.3], "label .* in 1 row"),
        ([1, 0.7, 0], [0.1, 0.2, 0.3], "label 0.7"),
        ([1, 0, 1], ["a", "b", "c"], "column 's'"),
    ],
)
def test_bad_rows_are_never_miscounted(engine, tmp_path, labels, scores, message):
    with pytest.raises(gb.InputError, match=message):
        gb.certify("y", "s", "recall >= 0.9", data=engine[0](saved(tmp_path, y=labels, s=scores)))


@pytest.mark.parametrize("kind", ["binary", "triage", "groups"])
def test_expressions_decide_as_predict_does(engine, tmp_path, kind):
    odd = "o'Neil\\ ${x}\"; --"
    cert, group = made(kind), None
    if kind == "groups":
        groups, group = np.where(GROUPS == "north", odd, GROUPS), "g"
        cert = gb.certify(*ROW, "recall >= 0.9", groups=groups)
    near = np.float32([part.threshold for part in cert.parts or [cert] if part.certified])
    scores = np.tile(np.concatenate([near, np.nextafter(near, 9), np.nextafter(near, -9)]), 2)
    groups = np.repeat([odd, "south"], len(scores) // 2)
    expected = cert.predict(scores, groups=groups if group else None).tolist()
    columns = {
        'a "b` c': pa.array([*scores, np.nan, None, 9], pa.float32()),
        "g": [*groups, "south", "south", "tiny"],
    }
    frame = engine[0](saved(tmp_path, **columns))
    found = engine[1](frame, cert.expression('a "b` c', group=group, like=frame))
    assert found[:-1] == [*expected, None, None]
    assert (found[-1] is None) == (kind == "groups")


@settings(max_examples=25)
@given(cases())
def test_groups_of_any_type(engine, tmp_path_factory, case):
    folder = tmp_path_factory.mktemp("groups")
    parquet.write_table(table(case[1]), folder / "0.parquet")
    frame = engine[0](folder)
    assert (
        engine[1](frame, certificate(case[0]).expression("score", group="g", like=frame))
        == EXPECTED
    )


@pytest.mark.parametrize("name", ["a.b", "${x}", "^sc.*$"])
def test_any_column_name_and_infinite_scores(engine, tmp_path, name):
    scores = np.where(np.abs(ROW[1] - 1) > 3, ROW[1] * np.inf, ROW[1])
    frame = engine[0](saved(tmp_path, y=ROW[0], scrap=-scores, **{name: scores}))
    cert = gb.certify("y", name, "precision >= 0.9", data=frame)
    assert cert.table == made("binary").table
    assert engine[1](frame, cert.expression(name, like=frame)) == cert.predict(scores).tolist()


def test_spark_sql(engine, tmp_path):
    parquet.write_table(table(["o'\\${x}", "b", "c"]), tmp_path / "0.parquet")
    frame = engine[0](tmp_path)
    if not hasattr(frame, "selectExpr"):
        pytest.skip("only Spark has this dialect")
    rule = certificate(["o'\\${x}", "b"]).sql("score", group="g", dialect="spark")
    assert [row[0] for row in frame.selectExpr(rule).collect()] == EXPECTED


def test_a_dask_index_and_a_dask_frames_values():
    pandas, dataframe = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    rows = pandas.DataFrame({"y": ROW[0], "p": ROW[1]}).rename_axis("score")
    cert = gb.certify("y", "p", "precision >= 0.9", data=dataframe.from_pandas(rows, 3))
    assert cert.threshold == made("binary").threshold
    values = (dataframe.from_pandas(pandas.DataFrame(each), 3).values for each in SETS)
    assert gb.certify_multilabel(*values, "recall >= 0.9").threshold == made("rcps").threshold


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_large_files_on_the_command_line(cli, suffix):
    labels, scores = large("plain")
    groups = (
        np.where(np.arange(LARGE) % 1000, "many", "few")
        if suffix == "csv"
        else np.arange(LARGE) % 9
    )
    columns = {
        "score": np.append(scores, [np.nan, 1]),
        "label": np.append(labels, [np.nan, np.nan]),
    }
    columns["g"] = np.append(groups, groups[:2])
    saved(Path("parts"), 2, **columns)
    if suffix == "csv":
        duckdb.read_parquet("parts/*.parquet").write_csv("parts/all.csv")
    cert = json.loads(cli(f"certify parts/*.{suffix} -r precision>=0.9 --group g --json").stdout)
    expected = gb.certify(labels, scores, "precision >= 0.9", groups=groups).thresholds
    assert cert["thresholds"] == {str(name): value for name, value in expected.items()}
    assert (cert["counts"]["rows"], cert["counts"]["left_out"]) == (LARGE, 2)


def test_masks_in_dask_arrays_and_memory_maps(tmp_path):
    array = pytest.importorskip("dask.array")
    labels, scores = binormal((60, 16, 16))
    np.save(tmp_path / "y.npy", labels)
    np.save(tmp_path / "s.npy", scores)
    mapped = [np.load(tmp_path / name, mmap_mode="r") for name in ("y.npy", "s.npy")]
    chunked = array.from_array(labels, (7, 8, 16)), array.from_array(scores, (11, 16, 4))
    for require in ("recall >= 0.8", "f1 >= 0.6"):
        expected = gb.certify_multilabel(labels, scores, require)
        assert expected.certified
        for source in (mapped, chunked):
            assert gb.certify_multilabel(*source, require).threshold == expected.threshold


def test_a_cascade_names_its_tier(engine, tmp_path):
    read, evaluate = engine
    sure = {"small": [1.0, 0.0, 0.0, 0.0], "medium": [None, 1.0, 0.0, None]}
    frame = read(saved(tmp_path / "rows", **sure))
    assert evaluate(frame, made("cascade").expression(list(sure), like=frame)) == [0, 1, 2, 2]
