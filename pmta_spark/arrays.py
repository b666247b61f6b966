"""Array types for the NumPy layers."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]

# glibc keeps spare memory in proportion to the largest array yet freed. Without this one, it hands
# back a block's temporaries and faults them in again for the next, at twice the cost of the maths.
np.empty(2**21)
