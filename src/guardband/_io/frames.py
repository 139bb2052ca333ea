"""Any data frame to tallies. DuckDB, Polars, Dask and Spark share this path, through Narwhals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import compress
from typing import Any

import narwhals as nw
import numpy as np

from guardband._core.arrays import as_scores
from guardband._core.errors import InputError, count, listing, show
from guardband._core.labels import (
    as_labels,
    code_labels,
    factorize,
    is_missing,
    joint_column,
    name_key,
    plain,
)
from guardband._core.options import Options
from guardband._core.types import Scalar
from guardband._evidence.rows import check_group_count, describe_labels, has_label, rows_where
from guardband._evidence.sample_record import (
    FIRST_ROWS,
    SampleRecord,
    SomeRows,
    Thinner,
    are_too_narrow,
    rows_to_look_at,
)
from guardband._evidence.source import Inputs, Source
from guardband._evidence.tally import HELD_ROWS, Tallies, Tally, tally_rows
from guardband._io import passes, unused

# Distinct pairs of label and group. Past it, the label column is no label column.
_MOST_PAIRS = 100_000
_BY_ROW = ("weight", "unit", "count", "chance")  # columns that need the rows in memory
_IF_MISSING = {
    "score": "Fill it in, with -inf for a row that is never flagged.",
    "label": "Fill it in, or say with sampled= how rows were picked for labelling.",
    "group": "Give those rows a group of their own.",
}


@dataclass(frozen=True)
class FrameSource(Source):
    """Named columns of a frame. A lazy one is counted in its engine, where that will do."""

    data: Any
    names: dict[str, Any]  # by role
    pos_label: Any
    dismissed: Sequence[str] = ()

    @classmethod
    def from_arguments(cls, label: Any, score: Any, options: Options) -> "FrameSource":
        others = {role: options[f"{role}s"] for role in ("group", *_BY_ROW)}
        names = {role: name for role, name in others.items() if name is not None}
        names = {"label": label, "score": score, **names}
        if isinstance(groups := options["groups"], list | tuple):
            names |= {f"group_{j}" if j else "group": name for j, name in enumerate(groups)}
        columns = list(_checked(options["data"], names).collect_schema())
        unused.check_exist(options["unused"] or (), columns)
        return cls(options["data"], names, options["pos_label"], options["unused"] or ())

    def column_name(self, option: str) -> str | None:
        return self.names.get(option.removesuffix("s"))

    def count(self, *, sampled: bool) -> Tallies | None:
        is_by_row = self.names.keys() & {*_BY_ROW, "group_1"}
        if is_by_row or isinstance(nw.from_native(self.data), nw.DataFrame):
            return None
        label, score, group = map(self.names.get, ("label", "score", "group"))
        return count_frame(self.data, label, score, self.pos_label, group, sampled=sampled)

    def load(self) -> Inputs:
        frame, names = nw.from_native(self.data), self.names
        if not isinstance(frame, nw.DataFrame):
            by_role = _by_role(frame, list(frame.collect_schema()), names)
            frame, names = nw.from_native(passes.collect(by_role)), {role: role for role in names}
        columns = {f"{role}s": frame.get_column(name).to_numpy() for role, name in names.items()}
        if groups := {role: name for role, name in self.names.items() if role.startswith("group")}:
            each = [columns.pop(f"{role}s") for role in groups]
            columns["groups"] = joint_column(list(groups.values()), each)
        return Inputs(columns.pop("labels"), columns.pop("scores"), columns, self.pos_label)

    def record(self) -> SampleRecord:
        frame = nw.from_native(self.data)
        header = [name for name in frame.collect_schema() if isinstance(name, str)]
        suspects = unused.suspects(header, self.names.values(), self.dismissed)
        names = self.names | {f"other_{index}": name for index, name in enumerate(suspects)}
        if isinstance(frame, nw.DataFrame):
            record, total = self.load().record(), len(frame)
            head = frame.head(rows_to_look_at(total))
        else:  # its size is not known
            frame, names = (
                _by_role(frame, list(frame.collect_schema()), names),
                {r: r for r in names},
            )
            head = nw.from_native(passes.collect(frame.head(FIRST_ROWS)))
            record, total = self._of(head, names).record(), len(head) + (len(head) == FIRST_ROWS)
        if suspects and record.some_rows is not None:
            rows = self._described(head, names, suspects, total)
            if are_too_narrow(rows):
                rows = self._described(self._wider(frame, head, names), names, suspects, total)
            record = replace(record, some_rows=rows)
        return replace(record, dismissed=self.dismissed)

    def _of(self, held: Any, names: dict[str, str]) -> Inputs:
        return replace(self, data=held.to_native(), names={r: names[r] for r in self.names}).load()

    def _wider(self, frame: Any, head: Any, names: dict[str, str]) -> Any:
        """Take rows from all over a frame, or from a lazy one the first with each other label."""
        label = names["label"]
        if isinstance(frame, nw.DataFrame):
            labels = factorize(frame.get_column(label).to_numpy(), "y_true")[1]
            return frame[np.flatnonzero(Thinner().picks(labels != np.bincount(labels).argmax()))]
        usual = nw.col(label) == head.get_column(label).drop_nulls().mode().to_list()[0]
        others = nw.from_native(passes.collect(frame.filter(~usual).head(FIRST_ROWS)))
        return nw.concat([head.filter(usual), others])

    def _described(
        self, held: Any, names: dict[str, str], suspects: list[str], total: int
    ) -> SomeRows:
        inputs = self._of(held, names)
        labelled = has_label(inputs.y_true)
        rows = rows_where(labelled, inputs)
        cells = (held.get_column(names[f"other_{j}"]).to_list() for j in range(len(suspects)))
        columns = map(unused.described, suspects, (list(compress(c, labelled)) for c in cells))
        groups = rows.columns.get("groups")
        return SomeRows(
            as_scores(rows.y_score, blanks=True).astype(np.float64)[:, None],
            as_labels(rows.y_true, self.pos_label, complete=False)[0][:, None],
            None if groups is None else factorize(groups, "groups")[1],
            [column for column in columns if column is not None],
            len(held) / total,
        )


def _checked(data: Any, names: dict[str, Any]) -> Any:
    try:
        frame: Any = nw.from_native(data)
    except TypeError:
        raise InputError(
            "data must be a DuckDB relation or a pandas, Polars, Dask or Spark frame, not "
            f"{type(data).__name__}."
        ) from None
    for role, name in names.items():
        if not isinstance(name, str) or name not in frame.collect_schema():
            raise InputError(
                f"With data=, the {role} must name a column, and {show(name)} does not. "
                f"The columns are {listing(frame.collect_schema())}."
            )
    return frame


def count_frame(
    data: Any,
    label: Any,
    score: Any,
    pos_label: Any,
    group: Any,
    option: str = "pos_label=",
    *,
    sampled: bool = False,
) -> Tallies:
    """Tally the named columns of a lazy frame. If it was ``sampled``, a row may have no label."""
    names = {"label": label, "score": score} | ({} if group is None else {"group": group})
    frame = _checked(data, names)
    schema = frame.collect_schema()
    if not (schema[score].is_numeric() or schema[score] == nw.Boolean):
        raise InputError(f"The column {show(score)} holds {schema[score]}. Cast it to numbers.")
    frame = _by_role(frame, list(schema), names)
    frame = frame.with_columns(nw.col("score").cast(nw.Float64))
    if sampled:
        frame = frame.filter(~nw.col("label").is_null())
        frame = frame.filter(~nw.col("label").is_nan()) if schema[label].is_float() else frame
    pairs = _survey(frame, names, is_integer=schema[score].is_integer())

    values = list(dict.fromkeys(pair["label"] for pair in pairs))
    coding = code_labels(values, pos_label, lambda _: f"in the column {show(label)}", option=option)
    positives = [value for value, yes in zip(values, coding.positive, strict=True) if yes]
    hit = nw.col("label").is_in(positives) if positives else nw.col("label").is_null()
    frame = frame.with_columns(positive=hit.cast(nw.Int64))
    settings, notes = describe_labels(coding, pos_label)
    if group is None:
        return Tallies({None: partial(_tally, frame, pairs)}, settings=settings, notes=notes)
    return Tallies(_by_group(frame, pairs), settings=settings, notes=notes)


def _by_role(frame: Any, header: list[str], names: dict[str, str]) -> Any:
    """The named columns, under the names of their roles.

    Each engine reads something into a name: Polars a pattern, Spark and DuckDB a dot, and Dask its
    index. So every column is first renamed by its position.
    """
    numbered = [f"column_{position}" for position in range(len(header))]
    native = frame.to_native()
    if frame.implementation.is_spark_like():
        frame = nw.from_native(native.toDF(*numbered))
    elif frame.implementation.is_polars():
        frame = nw.from_native(native.rename(dict(zip(header, numbered, strict=True))))
    elif frame.implementation.is_duckdb():
        # A column's own collation could merge the groups a and A.
        exact = [' COLLATE "C"' * (kind.id == "varchar") for kind in native.types]
        by_position = (f"#{j + 1}{exact[j]} AS {name}" for j, name in enumerate(numbered))
        frame = nw.from_native(native.project(", ".join(by_position)))
    elif hasattr(native, "reset_index"):
        renamed = native.reset_index(drop=True)
        renamed.columns = numbered
        frame = nw.from_native(renamed)
    else:
        numbered = header
    return frame.select(**{role: nw.col(numbered[header.index(n)]) for role, n in names.items()})


def _survey(frame: Any, names: dict[str, str], *, is_integer: bool) -> list[dict[str, Any]]:
    """The first pass: the rows and score range of each label and group, and every check."""
    score = nw.col("score")
    finite = nw.col("finite")
    counted = (
        frame.with_columns(
            known=(~score.is_null() & ~score.is_nan()).cast(nw.Int64),
            finite=nw.when(score.is_finite()).then(score),
        )
        .group_by([role for role in names if role != "score"])
        .agg(nw.col("known").sum(), rows=nw.len(), low=finite.min(), high=finite.max())
    )
    pairs: list[dict[str, Any]] = passes.collect(counted.head(_MOST_PAIRS + 1)).to_pylist()
    if not pairs:
        raise InputError("There are no rows. Pass labelled rows that the model has not seen.")
    if len(pairs) > _MOST_PAIRS:
        raise InputError(
            f"There are more than {_MOST_PAIRS:,} different labels or groups. Check the columns."
        )
    for role, name in names.items():
        if role == "score":
            missing = sum(pair["rows"] - int(pair["known"] or 0) for pair in pairs)
        else:
            missing = sum(pair["rows"] for pair in pairs if is_missing(pair[role]))
        if missing:
            raise InputError(
                f"The {role} ({show(name)}) is missing in {count(missing, 'row')}. "
                f"{_IF_MISSING[role]} Leaving such rows out is safe only if they are at random."
            )
    if is_integer and max(max(-pair["low"], pair["high"]) for pair in pairs) >= 2**53:
        raise InputError("A 64-bit float would round scores of 2^53 or more. Subtract an offset.")
    return pairs


def _by_group(frame: Any, pairs: list[dict[str, Any]]) -> dict[Scalar | None, Callable[[], Tally]]:
    """A large group takes passes of its own. Small ones share a pass, as many as can be held."""
    members: dict[str, list[dict[str, Any]]] = {}
    for pair in sorted(pairs, key=lambda pair: (name_key(pair["group"]), str(pair["group"]))):
        members.setdefault(name_key(pair["group"]), []).append(pair)
    check_group_count(len(members))
    packs: list[list[Any]] = []

    @lru_cache(maxsize=1)
    def counts_of(pack: int) -> Any:
        chosen = frame.filter(nw.col("group").is_in(packs[pack]))
        return nw.from_native(passes.collect(passes.by_score(chosen, "group")))

    def from_pack(pack: int, chosen: Any) -> Tally:
        return _held(counts_of(pack).filter(chosen).to_native())

    tallies: dict[Scalar | None, Callable[[], Tally]] = {}
    room = 0
    for own in members.values():
        spellings = list(dict.fromkeys(pair["group"] for pair in own))
        name = plain(spellings[-1])
        chosen = nw.col("group").is_in(spellings)
        rows = sum(pair["rows"] for pair in own)
        if rows > HELD_ROWS:
            tallies[name] = partial(_tally, frame.filter(chosen), own)
            continue
        if rows > room:
            packs.append([])
            room = HELD_ROWS
        packs[-1] += spellings
        room -= rows
        tallies[name] = partial(from_pack, len(packs) - 1, chosen)
    return tallies


def _tally(frame: Any, pairs: list[dict[str, Any]]) -> Tally:
    rows = sum(pair["rows"] for pair in pairs)
    if rows <= HELD_ROWS:
        return _held(passes.collect(passes.by_score(frame)))
    ends = [pair[end] for pair in pairs for end in ("low", "high") if not is_missing(pair[end])]
    return passes.binned_tally(frame, min(ends, default=0.0), max(ends, default=0.0), rows)


def _held(table: Any) -> Tally:
    """Counts by score, few enough to be tallied as any rows in memory are."""
    score, rows, positives = passes.arrays(table, "score", "rows", "positive")
    repeats = np.concatenate([positives, rows - positives])
    labels = np.arange(len(repeats)) < len(score)
    return tally_rows(np.repeat(labels, repeats), np.repeat(np.tile(score, 2), repeats))
