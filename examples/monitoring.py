"""Monitoring: feed each week's labelled rows. In week 5 the model gets worse."""

import numpy as np

import guardband as gb

rng = np.random.default_rng(0)


def week(separation):
    labels = rng.random(2000) < 0.2
    return labels, rng.normal(size=2000) + np.where(labels, 3, 3 - separation)


monitor = gb.Monitor(gb.certify(*week(3), "precision >= 0.9"))
for number in range(1, 9):
    if monitor.update(*week(3 if number < 5 else 2.2), batch_id=number):
        print(f"Week {number}. {monitor}")
        break
