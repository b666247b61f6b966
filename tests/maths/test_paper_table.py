"""Table 1 of the PMTA paper: shapes, scales in hours, and hazards, as printed."""

from decimal import Decimal
from itertools import product

import numpy as np
import pytest

from pmta_spark.likelihood.delay import weibull_hazard
from pmta_spark.models.pmta_paper import TABLE_1_HOURS

TABLE = """
0.832 67.39 0.0543 0.0369 0.0147 0.0100
0.832 108.42 0.0366 0.0248 0.0099 0.0067
0.789 312.62 0.0224 0.0138 0.0043 0.0027
0.789 421.74 0.0177 0.0109 0.0034 0.0021
0.771 13.48 0.2979 0.1758 0.0501 0.0296
0.771 4.72 0.6690 0.3949 0.1126 0.0664
0.014 9.46 1.2719 0.1314 5.9099e-04 6.1035e-05
0.014 89.78 1.2325 0.1273 5.7266e-04 5.9142e-05
0.013 0.42 1.2383 0.1276 5.7092e-04 5.8826e-05
0.013 0.81 1.2278 0.1265 5.6606e-04 5.8326e-05
0.0032 0.35 0.3164 0.0319 1.3515e-04 1.3615e-05
0.0032 0.72 0.3157 0.0319 1.3484e-04 1.3584e-05
"""


def before_rounding(printed):
    half = 10.0 ** Decimal(printed).as_tuple().exponent / 2
    return float(printed) - half, float(printed) + half


@pytest.mark.parametrize("row", TABLE.strip().splitlines())
def test_the_hazards_are_reproduced_within_the_tables_rounding(row):
    shape, scale, *hazards = map(before_rounding, row.split())
    corners = [weibull_hazard(np.array(TABLE_1_HOURS), *corner) for corner in product(shape, scale)]
    low, high = np.transpose(hazards)
    assert (np.min(corners, axis=0) <= high).all()
    assert (low <= np.max(corners, axis=0)).all()
