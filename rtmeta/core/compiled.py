"""How kernels are compiled, and the array types they exchange."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered, so that loops vectorise; NaN and infinity keep their meaning, so that we can refuse them.
# Without inlining, a kernel fresh from the compiler and one from the cache round differently.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy", "forceinline": True}


def kernel(function: _Function, *, nogil: bool = True) -> _Function:
    """Compile on first use. numba caches beside the source or, if that is read-only, in the user's cache folder."""
    try:
        return cast(_Function, numba.njit(cache=True, nogil=nogil, **_OPTIONS)(function))
    except RuntimeError:  # Neither is writable: compile in every process.
        return cast(_Function, numba.njit(nogil=nogil, **_OPTIONS)(function))


def brief_kernel(function: _Function) -> _Function:
    """For work of a few microseconds, which keeps the GIL: winning it back from another thread takes longer."""
    return kernel(function, nogil=False)
