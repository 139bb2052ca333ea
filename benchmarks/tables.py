"""The speed of the confusion-table functions."""

from functools import partial

from benchmarks.common import duration, paragraph, seconds, table
from guardband import tables

TITLE = "Confusion tables"


def run(setup):
    posterior, draws = (0.75, 0.8, 0.8, (41, 11, 6, 46)), setup.size(10**6, 10**4)
    work = {
        "`feasible_probability(0.5)`": partial(tables.feasible_probability, 0.5),
        "`probability(0.2, 0.25, 0.5)`": partial(tables.probability, 0.2, 0.25, 0.5),
        "`expected_accuracy(0.2, 0.25)`": partial(tables.expected_accuracy, 0.2, 0.25),
        f"The integral: `probability{posterior}`": partial(tables.probability, *posterior),
        f"`monte_carlo` of that, {draws:,} draws": partial(
            tables.monte_carlo, *posterior, draws=draws
        ),
        "`check_reported`, three metrics at n = 10⁶": partial(
            tables.check_reported, n=10**6, precision="0.80", recall="0.889", accuracy="0.85"
        ),
    }
    times = [seconds(call, 20) for call in work.values()]
    yield table(["Call", "Time"], list(zip(work, map(duration, times), strict=True)))
    chance = tables.probability(*posterior)
    needed = chance * (1 - chance) / 5e-5**2
    yield paragraph(f"""
        A standard error of 0.00005, or four digits, takes {needed / 1e6:.0f} million draws. At the
        measured rate that is {times[4] * needed / draws / times[3]:,.0f}× the time of the
        integral.""")
