"""Repeated calibrations on the user's own rows, scored on all of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from guardband._core import options as option_table
from guardband._core import validate
from guardband._core.errors import InputError, percent
from guardband._core.options import SAMPLING
from guardband._core.progress import track
from guardband._core.requirements import Requirement, listed
from guardband._evidence.source import Inputs
from guardband._pipeline.task import task_named


@dataclass(frozen=True)
class Backtest:
    """The metric that each method achieved in each repeat, or None where it gave no threshold."""

    __module__ = "guardband"

    requirement: Requirement
    confidence: float
    n: int
    achieved: Mapping[str, tuple[float | None, ...]]

    def miss_rate(self, method: str) -> float:
        """Return the share of all repeats in which the method's threshold missed the target."""
        values = self.achieved[validate.one_of(method, "method", self.achieved)]
        sign = 1 if self.requirement.direction == ">=" else -1
        target = self.requirement.target
        return sum(v is not None and sign * (v - target) < -1e-12 for v in values) / len(values)

    def __str__(self) -> str:
        lines = [
            f"{self.requirement} at {percent(self.confidence)} confidence, calibrated on "
            f"{self.n:,} rows at a time (estimates)",
            f"{'method':<8}{'gave a rule':>13}{'missed':>9} "
            f"{'mean ' + self.requirement.metric:>19}",
        ]
        for method, values in self.achieved.items():
            given = [value for value in values if value is not None]
            mean = f"{np.mean(given):.3f}" if given else "none"
            shares = f"{len(given) / len(values):>13.0%}{self.miss_rate(method):>9.1%}"
            lines.append(f"{method:<8}{shares}{mean:>20}")
        return "\n".join(lines)


def backtest(
    y_true: Any,
    y_score: Any,
    require: str | Requirement,
    *,
    task: str = "binary",
    n: int | None = None,
    repeats: int = 200,
    confidence: float = 0.9,
    pos_label: Any = None,
    sampled: Any = None,
    lowest_rate: float | None = None,
    prevalence: Any = None,
    weights: Any = None,
    units: Any = None,
    cap: float | None = None,
    lower_is_positive: bool = False,
    seed: int = 0,
) -> Backtest:
    """See how often the naive threshold, CRC and a certificate miss the target on your own data.

    The rows stand for the population. Each repeat draws ``n`` of them with replacement (by default
    half, up to 2,000), calibrates, and measures the result on all of them. ``task`` is
    ``"binary"``, ``"selective"`` or ``"multilabel"``, with that task's defaults. CRC takes part
    only for recall.

    With the design options of `certify`, rows are drawn as yours were: by class for a prevalence,
    and ``n`` whole units at a time. Results are weighted, and ``"ignored"`` shows a certificate
    that ignores the design.

    Returns
    -------
    Backtest
        What each method ``achieved``. Print it, or draw it with `guardband.plots.backtest`.

    References
    ----------
    "Seeing it on your own data" in docs/guarantees.md.
    """
    asked = {
        "require": require,
        "confidence": confidence,
        "pos_label": pos_label,
        "lower_is_positive": lower_is_positive,
    }
    design = dict(
        zip(SAMPLING, (sampled, lowest_rate, prevalence, weights, units, cap), strict=True)
    )
    options, runner = option_table.checked(asked | design), task_named(task)
    runner.check_can_backtest()
    if len(listed(require)) > 1:
        raise InputError("A backtest follows one requirement. Run it once for each.")
    option_table.refuse(options, set(SAMPLING) - set(runner.options), f"for the {task} task")
    source = runner.arranged(Inputs.from_arguments(y_true, y_score, options), options)
    spec = runner.specify(options, source)
    population = runner.population(source, spec)

    size = min(max(population.size // 2, 1), 2000) if n is None else n
    size, repeats = validate.whole(size, "n", least=1), validate.whole(repeats, "repeats", least=1)
    rng = np.random.default_rng(validate.whole(seed, "seed"))
    steps = track(range(repeats), "Backtest", lambda _: size, repeats * size)
    runs = [population.calibrate(size, rng) for _ in steps]
    thresholds = np.unique([t for run in runs for t in run.values() if t is not None])
    value_at = dict(zip(thresholds.tolist(), population.metric_at(thresholds), strict=True))
    achieved = {method: tuple(value_at.get(run[method]) for run in runs) for method in runs[0]}
    return Backtest(spec.requirements[0], validate.confidence_of(spec.budget.delta), size, achieved)
