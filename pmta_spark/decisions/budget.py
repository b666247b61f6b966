"""Move a little of the same budget from where it earns least to where it earns most."""

import numpy as np

from pmta_spark.arrays import Floats


def moves(spend: Floats, low: Floats, high: Floats, max_move: float) -> Floats:
    """The change in each channel's spend. The changes add up to 0.

    `low` and `high` bound its marginal return, and are NaN if it is to be left alone. Money moves
    only from a channel whose interval lies wholly below the other's, or chance would choose.
    """
    movable = np.flatnonzero(np.isfinite(low) & (spend > 0))
    givers, takers = movable[np.argsort(high[movable])], movable[np.argsort(-low[movable])]
    room, change = spend * max_move, np.zeros(len(spend))
    g = t = 0
    while g < len(givers) and t < len(takers) and high[givers[g]] < low[takers[t]]:
        pair = [givers[g], takers[t]]
        amount = room[pair].min()
        room[pair] -= amount
        change[pair] += [-amount, amount]
        g, t = g + (room[pair[0]] == 0), t + (room[pair[1]] == 0)
    return change
