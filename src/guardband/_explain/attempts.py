"""What trying again costs. Every refusal says so, as following its advice is another try."""

from functools import lru_cache

from guardband._methods.budget import ErrorBudget


@lru_cache(maxsize=8)
def cost_of_another(budget: ErrorBudget) -> str:
    if budget.is_on_average:
        return "CRC's average is for one calibration, not for the first of several that passes."
    delta, attempts = budget.delta, budget.attempts
    confidence = _share(1 - delta)
    lowered = _share(max(1 - delta - delta / attempts, 0))
    if attempts > 1:
        return (
            f"You declared {attempts} attempts, which hold together with {confidence} confidence. "
            f"Count this one, and keep attempts={attempts} on the next. One beyond them would "
            f"lower that to {lowered}."
        )
    return (
        f"A second try, with more rows or another target, is a second chance of a false "
        f"certificate: the two hold together with {lowered} confidence, not {confidence}. To keep "
        f"{confidence}, declare attempts=2 (--attempts 2) before the first."
    )


def _share(value: float) -> str:
    return f"{100 * value:.6g}%" if value > 0.99 else f"{100 * value:.3g}%"
