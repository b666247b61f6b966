"""Coordinates in which a sparse information matrix is the identity."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pmta_spark.arrays import Floats


class Whitening:
    """With information A = R Rᵀ, a step z in whitened coordinates is R⁻ᵀ z in the parameters."""

    def __init__(self, information: sparse.csr_array) -> None:
        # Eliminating the least coupled parameters first keeps a bordered matrix's factor sparse.
        self._order = np.argsort(np.diff(information.indptr), kind="stable")
        self._undo = np.argsort(self._order)
        ordered = sparse.csc_matrix(information[self._order][:, self._order])
        # SciPy has no sparse Cholesky, but LU without pivoting is L D Lᵀ for a symmetric matrix.
        self._factor = splu(
            ordered, permc_spec="NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
        root = self._factor.L @ sparse.diags(np.sqrt(self._factor.U.diagonal()))
        self._root = root.tocsr()[self._factor.perm_r]

    def solve(self, vectors: Floats) -> Floats:
        """A⁻¹ times a vector, or times each column of a matrix."""
        return self._factor.solve(vectors[self._order])[self._undo]

    def step(self, whitened: Floats) -> Floats:
        return self._factor.solve(self._root @ whitened)[self._undo]

    def gradient(self, gradient: Floats) -> Floats:
        return self._root.T @ self._factor.solve(gradient[self._order])
