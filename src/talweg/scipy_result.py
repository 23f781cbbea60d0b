"""What `scipy_method` returns. It is apart from that because it loads SciPy."""

from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from talweg.results.information import inverse_hessian


class InverseHessian(np.ndarray):
    """An array, as BFGS gives, with the methods of the operator that L-BFGS-B gives."""

    def todense(self) -> np.ndarray:
        return np.array(self)

    def __call__(self, vectors: Any) -> np.ndarray:
        return np.asarray(self) @ vectors

    matvec = matmat = __call__


class ScipyResult(OptimizeResult):
    """Computes `hess_inv` when it is first read, since few callers want it."""

    def __missing__(self, key: str) -> InverseHessian:
        result = self.get("talweg")
        if key != "hess_inv" or result is None or result._problem is None:
            raise KeyError(key)
        self[key] = inverse_hessian(result._problem, result._point).view(InverseHessian)
        return self[key]
