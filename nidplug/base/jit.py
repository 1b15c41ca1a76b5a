"""Compiles the loops that must see flows one at a time."""

import contextlib
import importlib
import logging
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic

# Where SciPy is installed, numba imports it just to see if it has BLAS, which no kernel uses: 0.1 s and 30 MB.
_BLAS = "scipy.linalg.cython_blas"
if _BLAS not in sys.modules:
    sys.modules[_BLAS] = cast(Any, None)
    try:
        importlib.import_module("numba.np.arraymath")
    finally:
        del sys.modules[_BLAS]

F = TypeVar("F", bound=Callable[..., Any])


class _FirstRun(event.Listener):  # type: ignore[misc]
    """Someone at a terminal would take the wait for a hang."""

    told = False

    def on_start(self, _: event.Event) -> None:
        if not self.told and sys.stderr and sys.stderr.isatty():
            logging.getLogger(__name__).info(
                "compiling for this processor: up to half a minute, and only once"
            )
        self.told = True

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _FirstRun())


def kernel(function: F, **options: Any) -> F:
    """Compile on first use and cache on disk. Kernels drop the GIL, so parsing overlaps scoring."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    # With no writable cache folder at all, compiling at every start beats not starting.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return cast(F, compiled)


def lean(function: F) -> F:
    """A kernel that makes no array. It skips the reference counting of its arguments, which can outweigh its work."""
    return kernel(function, _nrt=False)


AHEAD = 12
"""Rows: about the time that memory takes to answer."""


@intrinsic  # type: ignore[untyped-decorator]
def fetch(_: Any, table: Any, offset: Any) -> Any:
    """In a kernel, starts to load the byte at this offset of a large table, which a later row will need."""

    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> None:
        start = context.make_array(table)(context, builder, arguments[0]).data
        address = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [arguments[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, *map(cgutils.int32_t, (1, 3, 1))])  # to write, in every cache, as data

    return numba.void(table, numba.int64), generate


def inlined(function: F) -> F:
    """A part of a kernel. Inlining spares the reference counting of its array arguments."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


@lean
def fetch_row(table: Any, row: int) -> None:
    """All of one record. The row may lie beyond the end."""
    for offset in range(0, table.itemsize + 63, 64):
        fetch(table, row * table.itemsize + min(offset, table.itemsize - 1))
