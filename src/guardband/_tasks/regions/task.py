"""The regions task. Predicted regions merge as the threshold falls, so only true ones count."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from guardband._certificate.contents import Contents, Finding, amended
from guardband._core import validate
from guardband._core.arrays import as_array, as_list_of_rows
from guardband._core.errors import InputError, count, percent
from guardband._core.labels import as_one_value, each_label, ranges_in
from guardband._core.metrics import METRICS, Linear, canonical
from guardband._core.options import Options
from guardband._core.requirements import (
    NEGATIVES,
    POSITIVES,
    Goal,
    Objective,
    Require,
    listed,
    parsed,
)
from guardband._core.types import Floats
from guardband._core.vocabulary import Vocabulary, rounded_percent
from guardband._evidence.outcomes import Outcomes
from guardband._evidence.source import Layout, Source
from guardband._evidence.tally import Tallies
from guardband._io import array_files
from guardband._io.files import FileSource
from guardband._methods.spec import ScoreSpec
from guardband._pipeline.object_task import ObjectRows, Objects, ObjectTask
from guardband._pipeline.score_outcomes import ScoreOutcomes
from guardband._pipeline.task import Tested
from guardband._rules.base import Rule
from guardband._rules.threshold import Threshold
from guardband._stats.intervals import Measure
from guardband._tasks.regions import scoring
from guardband._tasks.regions.documents import read_documents

_SETTINGS = ("overlap", "regions", "pos_label", "ignore")
_NOUNS = {1: "document", 2: "image", 3: "volume"}
_CELLS_LOOKED_AT = 500  # in each image, to estimate how much of the background is flagged


@dataclass(frozen=True, kw_only=True)
class CellThreshold(Threshold):
    decides_cells = True

    def _action(self) -> str:
        return "Flag a cell when its score"

    def predict(self, y_score: Any, groups: Any, inspect: Callable[[Floats], None]) -> Any:
        """Keep the shape. No scale is checked, as only the regions' scores are known."""
        y_score = as_list_of_rows(y_score)
        if isinstance(y_score, list | tuple) and any(map(np.ndim, y_score)):
            return [self.predict(each, groups, inspect) for each in y_score]
        scores = as_array(y_score, "y_score")
        return super().predict(scores.ravel(), groups, lambda _: None).reshape(scores.shape)


@dataclass(frozen=True, kw_only=True)
class _Regions(Objects):
    background: Floats  # the scores of some cells outside the regions


@dataclass(frozen=True, kw_only=True)
class _RegionTallies(Tallies):
    background: Floats


class _RegionOutcomes(ScoreOutcomes):
    """Leave out all that would count false regions."""

    def measures(self, goals: Sequence[Goal]) -> dict[str, Measure]:
        shown = {"recall", *(goal.requirement.metric for goal in goals)}
        return {name: each for name, each in super().measures(goals).items() if name in shown}

    def table(self) -> None:
        return None

    def profile(self) -> None:
        return None


class RegionsTask(ObjectTask):
    name = "regions"
    function = "certify_regions"
    arguments = ("masks", "scores")
    options = ("require", *_SETTINGS, "units", "cap", "thresholds", "fwer", "starts")
    layout = Layout(has_sets=True)
    rules = (CellThreshold,)
    settings: ClassVar = {
        **ObjectTask.settings,
        **dict.fromkeys(_SETTINGS),
        "regions": ("connected", "numbered"),
    }
    metrics: ClassVar = {"recall": METRICS["recall"]}
    estimated = audited = ("recall",)
    object_noun = "region"
    words = Vocabulary(
        positives="true",
        margin_metrics=("recall",),
        has_true_negatives=False,
        rows_in={POSITIVES: "true region", NEGATIVES: "false region"},
    )

    def find(self, truth: Any, predicted: Any, options: Options, cert: Contents | None) -> Objects:
        settings = self._settings(options) if cert is None else cert.settings
        masks, maps = array_files.open_pair(truth, predicted)
        if not all(hasattr(each, "__len__") for each in (masks, maps)) or len(masks) != len(maps):
            raise InputError("Give two lists, arrays or folders, with scores for every mask.")
        names = array_files.file_names(maps) or [f"item {index}" for index in range(len(maps))]
        overlap, rng = validate.exact(settings["overlap"], "overlap"), np.random.default_rng(0)
        scores, background, dimensions = [], [np.zeros(0)], set()
        for name, *pair in zip(names, masks, maps, strict=True):
            mask, cells = scoring.checked_pair(pair[0], pair[1], name)
            regions = scoring.numbered(mask, settings, name)
            scores.append(scoring.region_scores(regions, cells, overlap))
            some = rng.integers(cells.size or 1, size=_CELLS_LOOKED_AT if cells.size else 0)
            background.append(cells.flat[some][regions.flat[some] == 0])
            dimensions.add(mask.ndim)
        noun = _NOUNS[max(dimensions, default=2)]
        units = options["units"]
        if isinstance(units, Mapping) and array_files.file_names(maps):
            units = array_files.for_each_name(array_files.file_names(maps), units, "units")
        elif units is not None and array_files.file_names(maps) and maps is not predicted:
            raise InputError("For a folder, give units as a dict by the name of each file.")
        sizes = np.array(list(map(len, scores)), dtype=np.intp)
        kind = "have one number" if settings["regions"] == "numbered" else "touch"
        return _Regions(
            images=len(names),
            image=np.repeat(np.arange(len(names)), sizes),
            is_true=np.ones(sizes.sum(), dtype=bool),
            scores=np.concatenate([np.zeros(0, np.float16), *scores]),
            units=units,
            fields={},
            settings={name: settings[name] for name in _SETTINGS},
            notes=(
                f"A region is made of marked cells that {kind}. Of {count(len(names), noun)}, "
                f"{int((sizes == 0).sum()):,} have none.",
            ),
            noun=noun,
            background=np.concatenate(background),
        )

    def find_in_files(
        self, files: FileSource, unit: str | None, options: Options, cert: Contents | None
    ) -> Objects:
        if cert is not None:
            validate.unused("with a certificate", **{"--positive": options["pos_label"]})
        fields: dict[str, list[Any]] = {}
        if files.are_arrays:
            inputs = files.read_columns()
            masks, scores, units = inputs.y_true, inputs.y_score, inputs.columns.get("units")
        else:
            by_role, fields = read_documents(files)
            masks, scores, units = map(by_role.get, ("label", "score", "unit"))
        objects = self.find(masks, scores, {**options, "units": units}, cert)
        return replace(objects, fields=fields, unit_name=unit and files.columns["unit"][0])

    def parse(self, require: Require, cost: Linear | None) -> tuple[Goal, ...]:
        _check_of_true_regions(require)
        return super().parse(require, cost)

    def objective(self, maximize: str | None, goal: Goal, cost: Linear | None) -> Objective:
        """Prefer the highest threshold, which flags the fewest cells."""
        return Objective("fnr", METRICS["fnr"])

    def read(self, source: Source, spec: ScoreSpec, stack: ExitStack) -> Tallies:
        tallies, rows = super().read(source, spec, stack), source.load()
        assert isinstance(rows, ObjectRows)
        assert isinstance(rows.objects, _Regions)
        return _RegionTallies(**vars(tallies), background=rows.objects.background)

    def threshold_rule(self, threshold: float | None, data: Tallies) -> Rule:
        return CellThreshold(threshold=threshold)

    def explain(self, tested: Tested, data: Tallies) -> Finding:
        assert isinstance(data, _RegionTallies)
        finding = super().explain(tested, data)
        estimates = {name: value for name, value in finding.estimates.items() if name != "fnr"}
        warnings: tuple[str, ...] = ()
        if finding.rule.threshold is not None and len(data.background):
            share = float((data.background >= finding.rule.threshold).mean())
            estimates["background"] = share
            if share > 0.5:
                warnings = (f"The rule also flags {rounded_percent(share)} of the background.",)
        return amended(
            finding,
            estimates={name: value and float(value) for name, value in estimates.items()},
            naive_estimates={},
            table=None,
            profile=None,
            settings={k: v for k, v in finding.settings.items() if k != "maximize"},
            terms={**finding.terms, "background": "background flagged"},
            warnings=warnings,
        )

    def outcomes(self, cert: Contents, source: Source, options: Options) -> Outcomes:
        _check_of_true_regions(options["require"] or ())
        return _RegionOutcomes(**vars(replace(super().outcomes(cert, source, options))))

    def criterion(self, settings: Mapping[str, Any]) -> str:
        share = {0: "any", 1: "all"}.get(settings["overlap"], percent(settings["overlap"]))
        return f"where a region is found once {share} of it is flagged"

    def _settings(self, options: Options) -> dict[str, Any]:
        if options["overlap"] is None:
            raise InputError(
                "Give overlap (--overlap): the share of a region that must be flagged for it to be "
                "found. Use 1 for all of it, as in redaction, or 0 for any one cell."
            )
        settings = {name: options[name] for name in _SETTINGS}
        settings["overlap"] = float(validate.share(options["overlap"], "overlap", closed=True))
        if options["regions"] is not None:
            validate.one_of(options["regions"], "regions", ("connected", "numbered"))
        for name in ("pos_label", "ignore"):
            if options[name] is not None and not ranges_in(options[name]):
                numbers = [float(validate.exact(each, name)) for each in each_label(options[name])]
                settings[name] = as_one_value(numbers)
        return settings


def _check_of_true_regions(require: Require) -> None:
    for asked in map(parsed, listed(require)):
        metric = canonical(asked.each.metric)
        if metric not in ("recall", "hit_rate") or asked.each.direction != ">=":
            raise InputError(
                f"Cannot promise {asked} of regions. Flagged regions merge as the "
                "threshold falls, so only finding the true ones can be promised: give a floor on "
                "recall or hit_rate. For the precision of cells, use the multilabel task."
            )
