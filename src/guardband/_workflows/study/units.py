"""Drawing one row of each unit, so that the rows of a study are independent."""

from dataclasses import replace

import numpy as np

from guardband._core.errors import InputError
from guardband._stats.seeding import digest, generator
from guardband._workflows.study.pool import Pool


def one_row_of_each_unit(pool: Pool, seed: int) -> Pool:
    """Keep a random row of each unit in each group, whatever its score. Positions do not change."""
    whole, summary = pool.joined(), pool.summary
    assert whole.units is not None
    if (blank := (whole.units < 0) & (whole.groups >= 0)).any():
        raise InputError(
            f"The unit is missing in row {blank.argmax() + 1:,} of the pool's data. Give every row "
            "its unit: a row that stands alone can have a value of its own."
        )
    # A unit is known by its first row, since files and arrays number their units differently.
    _, first_rows, unit = np.unique(whole.units, return_index=True, return_inverse=True)
    units = first_rows[unit].astype(np.int64)
    fingerprint = digest(summary.fingerprint, units)

    shuffled = generator(seed, fingerprint, "units").permutation(len(units))
    pairs = units * (len(whole.names) + 1) + whole.groups + 1
    drawn = shuffled[np.unique(pairs[shuffled], return_index=True)[1]]
    groups = np.full(len(units), -1)
    groups[drawn] = whole.groups[drawn]
    kept = Pool.from_chunk(whole._replace(groups=groups, units=None))
    kept.summary = replace(kept.summary, fingerprint=fingerprint, left_out=summary.left_out)
    return kept
