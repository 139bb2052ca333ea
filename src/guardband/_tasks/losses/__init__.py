"""The caller's own losses or p-values, for any kind of candidate."""

from typing import Any

from guardband._pipeline.certificate import Certificate
from guardband._pipeline.run import certify_call
from guardband._tasks.losses.task import LossesTask

TASK = LossesTask()


def certify_losses(
    losses: Any,
    alpha: Any,
    *,
    method: str,
    candidates: Any = None,
    confidence: float | None = None,
    bound: str | None = None,
    fwer: str | None = None,
    starts: Any = None,
    max_loss: Any = 1.0,
    maximize: Any = None,
    p_values: Any = None,
    skip_missing: bool = False,
    sampled: Any = None,
    lowest_rate: float | None = None,
    weights: Any = None,
    units: Any = None,
    cap: float | None = None,
    attempts: int = 1,
    seed: int = 0,
    model: str | None = None,
) -> Certificate:
    """Choose a candidate whose mean loss on new data is at most ``alpha``.

    Parameters
    ----------
    losses, alpha, max_loss
        Rows × candidates, each loss from 0 to ``max_loss``. The candidates must not depend on
        these rows. NaN, as for a timeout, counts as ``max_loss``. For several risks under
        ``"ltt"``, pass dicts by name or lists.
    method
        ``"rcps"`` and ``"crc"`` need losses that never rise from one column to the next, and choose
        the first column they can. CRC bounds the expected loss, with no confidence level.
        ``"ltt"`` takes any losses.
    candidates
        What each column stands for: anything. By default a frame's column names, or positions.
    confidence, bound
        0.9 and ``"dirichlet"`` by default; ``"binomial"`` for a boolean array. `guardband.bounds`
        describes the bounds.
    fwer, starts
        As for `certify`, and also ``"pilot"``: a fixed sequence in an order learned on a share of
        the rows, which is then set aside.
    maximize
        For ``"ltt"``, a number for each candidate, or a function of one. By default the choice is
        the last certified candidate of a fixed sequence, or else the one with the lowest risk.
    p_values
        In place of ``losses``: your own valid p-value for each candidate, against the null that
        its risk exceeds ``alpha``. This covers losses with no upper limit.
    skip_missing
        For ``"ltt"``: NaN marks a row that a candidate was not run on, and each is tested on its
        own rows. Those must be a random subset; where the other candidates show that they are
        not, nothing is certified.
    units
        What each row belongs to, such as the question that it is one run of. With no ``cap``, each
        unit weighs the same.
    sampled, lowest_rate, weights, cap
        As for `certify`. There are no scores, so ``sampled`` gives each row's chance.
    attempts, seed, model
        As for `certify`.

    Returns
    -------
    Certificate
        With the chosen ``candidate`` and all the certified ``candidates``, or else the ``reason``.

    References
    ----------
    Bates et al. (2021), arXiv:2101.02703, for RCPS. Angelopoulos et al. (2022), arXiv:2208.02814,
    for CRC. Angelopoulos et al. (2021), arXiv:2110.01052, for Learn Then Test.

    Examples
    --------
    >>> import numpy as np
    >>> losses = np.tile([0.5, 0.1, 0.0], (200, 1))
    >>> certify_losses(losses, 0.2, method="rcps", candidates=["small", "mid", "large"]).candidate
    'mid'
    """
    return certify_call(TASK, locals())
