"""How kernels are compiled, and the array types they exchange."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered, so that loops vectorise; NaN and infinity keep their meaning, so that we can refuse them.
# Without inlining, a kernel fresh from the compiler and one from the cache round differently.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy", "forceinline": True}


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first load its whole compiler, and SciPy with it. Compiled code needs only the runtime."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # On a full disk, compile in every process.
            super().save_overload(signature, compiled)


@cache
def _checksum(path: Path) -> int:
    """Of a file, or of the modules in a folder."""
    return zlib.crc32(b"".join(file.read_bytes() for file in (sorted(path.glob("*.py")) if path.is_dir() else [path])))


def kernel(function: _Function, *, nogil: bool = True) -> _Function:
    """Compile on first use. numba caches beside the source or, if that is read-only, in the user's cache folder.

    Use Python's `max` and `sum`: a kernel with NumPy's reductions or searches loads SciPy at every start.
    """
    compiled = numba.njit(nogil=nogil, **_OPTIONS)(function)
    with suppress(OSError, RuntimeError):  # Neither is writable: compile in every process.
        # A kernel holds code and constants from all over the core, and numba looks for changes only in its own file.
        # So the name under which it is cached stands for both.
        stamp = _checksum(Path(__file__).parent) ^ _checksum(Path(function.__code__.co_filename))
        function.__qualname__ += f"_{stamp:08x}"
        compiled._cache = _Cache(function)  # As `cache=True` does.
    return cast(_Function, compiled)


def brief_kernel(function: _Function) -> _Function:
    """For work of a few microseconds, which keeps the GIL: winning it back from another thread takes longer."""
    return kernel(function, nogil=False)
