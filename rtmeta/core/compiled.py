"""How kernels are compiled, and the array types they exchange."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

# Sums may be reordered, so that loops vectorise; NaN and infinity keep their meaning, so that we can refuse them.
# Without inlining, a kernel fresh from the compiler and one from the cache round differently.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy", "forceinline": True}
_OPTIONS["no_cfunc_wrapper"] = True  # It is one more copy to compile, and nothing calls a kernel from C.


@cache
def _checksum(path: Path) -> int:
    """Of a file, or of the modules in a folder."""
    return zlib.crc32(b"".join(file.read_bytes() for file in (sorted(path.glob("*.py")) if path.is_dir() else [path])))


def kernel[Function: Callable[..., Any]](function: Function, *, nogil: bool = True) -> Function:
    """Compile on first use. numba caches beside the source or, if that is read-only, in the user's cache folder."""
    with suppress(OSError, RuntimeError):  # Neither is writable: compile in every process.
        # A kernel holds code and constants from all over the core, and numba looks for changes only in its own file.
        # So the name under which it is cached stands for both.
        stamp = _checksum(Path(__file__).parent) ^ _checksum(Path(function.__code__.co_filename))
        function.__qualname__ += f"_{stamp:08x}"
        return cast(Function, numba.njit(nogil=nogil, cache=True, **_OPTIONS)(function))
    return cast(Function, numba.njit(nogil=nogil, **_OPTIONS)(function))


def brief_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """For work of a few microseconds, which keeps the GIL: winning it back from another thread takes longer."""
    return kernel(function, nogil=False)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """For what only kernels call. With no way in from Python, it compiles in half the time."""
    return cast(Function, register_jitable(**_OPTIONS)(function))
