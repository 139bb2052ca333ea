"""Writes made-up exports from a fraud review queue into the current folder.

Analysts see every payment whose risk is 0.5 or more, and a random tenth of the others. The rest
have a blank outcome. In May the fraudsters get better at hiding.
"""

from pathlib import Path

import numpy as np

ROWS = 60_000
rng = np.random.default_rng(1)


def export(name, first_id, separation, *, with_outcomes=True):
    fraud = rng.random(ROWS) < 0.05
    risk = (1 / (1 + np.exp(7.4 - 3 * (rng.normal(size=ROWS) + separation * fraud)))).round(4)
    reviewed = (risk >= 0.5) | (rng.random(ROWS) < 0.1)
    outcome = np.where(reviewed, np.where(fraud, "fraud", "ok"), "")
    columns = {"payment": [f"P{first_id + row}" for row in range(ROWS)], "risk": risk}
    if with_outcomes:
        columns["outcome"] = outcome
    lines = [columns, *zip(*columns.values(), strict=True)]
    Path(name).write_text("".join(",".join(map(str, line)) + "\n" for line in lines))


export("march.csv", 100_000, 3.2)
export("april_scores.csv", 200_000, 3.2, with_outcomes=False)
export("may_scores.csv", 300_000, 2.4, with_outcomes=False)
export("may.csv", 400_000, 2.4)
