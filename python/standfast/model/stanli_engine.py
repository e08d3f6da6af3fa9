"""Stan in this process, through stanli's C interface.

stanli's Python methods cost 4 microseconds a call, more than a small model's gradient. So this
file calls the C functions, at a pinned version. stanli's own crash on any thread but the one that
loaded them, when a gradient needs Stan's tape, as an ODE's does. Its BridgeStan functions are
safe on every thread but need a second copy of the model, so they serve only the other threads.
"""

import ctypes
import os
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import stanli

from standfast.arrays import Array, Matrix, Vector
from standfast.errors import InputError

# Python sees Ctrl-C only between chunks of calls, so a chunk is kept this short.
CHUNK_SECONDS = 0.1
# Below this cost of a call, threads lose more in handing over the interpreter than they gain.
THREAD_SECONDS = 1e-4
# The second copy is loaded once such calls have taken this many times as long as a load.
LOADS_BEFORE_THREADS = 8
# Loading a copy takes ten times the size of its JSON, so with more bytes there is one thread.
MAX_COPIED_JSON = 30_000_000

_HOME = threading.main_thread() if threading.current_thread() is threading.main_thread() else None
_library = ctypes.CDLL(str(stanli._runtime_lib_path()))
_POINTER, _FLAGS = ctypes.c_void_p, [ctypes.c_bool] * 2
_library.stanli_grad.argtypes = _library.bs_param_unconstrain.argtypes = [_POINTER] * 4
_library.stanli_constrain.argtypes = _library.stanli_wa_row.argtypes = [_POINTER] * 3
_library.stanli_wa_seed.argtypes = [_POINTER, ctypes.c_uint32]
_library.bs_log_density.argtypes = [_POINTER, *_FLAGS, *[_POINTER] * 3]
_library.bs_log_density_gradient.argtypes = [_POINTER, *_FLAGS, *[_POINTER] * 4]
_library.bs_param_constrain.argtypes = [_POINTER, *_FLAGS, *[_POINTER] * 4]
# A program's print() would repeat at every draw, and corrupt JSON on standard output.
_DISCARD = ctypes.CFUNCTYPE(None, _POINTER, ctypes.c_size_t)(lambda text, size: None)
_library.bs_set_print_callback(_DISCARD, None)

# A C function with its leading arguments, and the rest: an array gives each call its own row.
_Call = tuple[Callable[..., int], Sequence[Any]]


@lru_cache(maxsize=64)
def translate(code: str) -> str:
    """Return stanc's intermediate form. RuntimeError carries Stan's message."""
    return str(stanli.stan_to_mir(code))


def at_home() -> bool:
    """Whether this thread may call stanli's own functions."""
    return threading.current_thread() is _HOME


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class StanliEngine:
    """An `Engine`. RuntimeError from the constructor carries stanli's message."""

    name = "stanli"

    def __init__(self, code: str, data_json: str) -> None:
        self._program = {"mir": translate(code), "data": data_json}
        started = time.perf_counter()
        # The warning is about generated quantities that are left out; `names` shows which.
        with warnings.catch_warnings(action="ignore"):
            self.native = stanli.Model(**self._program)
        self._seconds_to_threads = LOADS_BEFORE_THREADS * (time.perf_counter() - started + 0.02)
        if len(data_json) > MAX_COPIED_JSON:
            self._seconds_to_threads = np.inf
        self.size: int = self.native.n_unconstrained
        self.parameter_names: tuple[str, ...] = tuple(self.native.constrained_names)
        names, self._derives = self.native._column_names()
        self.names: tuple[str, ...] = tuple(names)
        # Constraining alone runs the model block too, and a whole row of output does not.
        self._cheap_row = "generated" not in code and len(names) <= 4 * len(self.parameter_names)

    def log_density(self, points: Matrix) -> Vector:
        values = np.empty(len(points))
        failed = self._each(
            (_library.stanli_grad, [points, values, None]),
            (_library.bs_log_density, [True, True, points, values, None]),
        )
        values[failed | ~np.isfinite(values)] = -np.inf
        return values

    def gradient(self, points: Matrix) -> tuple[Vector, Matrix]:
        values, gradients = np.empty(len(points)), np.empty(points.shape)
        failed = self._each(
            (_library.stanli_grad, [points, values, gradients]),
            (_library.bs_log_density_gradient, [True, True, points, values, gradients, None]),
        )
        failed |= ~np.isfinite(values)
        if failed.any():
            values[failed], gradients[failed] = -np.inf, np.nan
        return values, gradients

    def constrain(self, points: Matrix, derived: bool, seed: int) -> Matrix:
        width = len(self.names if derived else self.parameter_names)
        whole = self._derives and (derived or self._cheap_row)
        values = np.empty((len(points), len(self.names) if whole else width))
        _library.stanli_wa_seed(self.native._m, seed % 2**32)
        stream = self._bridge.new_rng(seed % 2**32) if whole and not at_home() else None
        failed = self._each(
            (_library.stanli_wa_row if whole else _library.stanli_constrain, [points, values]),
            (
                _library.bs_param_constrain,
                [whole, whole, points, values, stream and stream.ptr, None],
            ),
            # Generated quantities read one stream of random numbers, so they get one thread.
            parallel=False,
        )
        values[failed] = np.nan
        return values[:, :width]

    def unconstrain(self, parameters: Matrix) -> Matrix:
        points = np.empty((len(parameters), self.size))
        call = _library.bs_param_unconstrain, [parameters, points, None]
        try:
            for row in np.flatnonzero(_run(call, self._bridge.model, 0, len(points))):
                points[row] = self._bridge.param_unconstrain(parameters[row])
        except RuntimeError as error:
            raise InputError(f"A value is outside its declared constraint: {error}") from None
        return points

    def rejection(self, point: Vector) -> str:
        """Return Stan's own words for why it rejects a point."""
        try:
            value, _ = self._bridge.log_density_gradient(np.ascontiguousarray(point))
        except RuntimeError as error:
            return str(error).strip()
        return "its gradient is not finite" if np.isfinite(value) else f"its log is {value}"

    @cached_property
    def _bridge(self) -> Any:
        return stanli.bridgestan_model(**self._program, capture_stan_prints=False)

    def _each(self, own: _Call, safe: _Call, parallel: bool = True) -> Array:
        """Make a call for each point, on every core once that pays. Return which calls failed."""
        count, status = len(own[1][0]), list[int]()
        size, threads = 1 if self._seconds_to_threads > 1 else 32, 1
        while (done := len(status)) < count:
            started, stop = time.perf_counter(), min(count, done + size * threads)
            if threads > 1:
                status += _in_threads(partial(_run, safe, self._bridge.model), done, stop, threads)
            elif at_home():
                status += _run(own, self.native._m, done, stop)
            else:
                status += _run(safe, self._bridge.model, done, stop)
            seconds = time.perf_counter() - started
            each = seconds * threads / (stop - done)
            size = int(CHUNK_SECONDS / (each + 1e-7)) + 1
            if parallel and each > THREAD_SECONDS:
                self._seconds_to_threads -= seconds
                threads = cores() if self._seconds_to_threads < 0 else 1
        return np.array(status, dtype=bool)


def _run(call: _Call, model: int, start: int, stop: int) -> list[int]:
    """`map` over addresses keeps the loop out of Python."""
    function, arguments = call
    columns: list[Any] = []
    for argument in (model, *arguments):
        if isinstance(argument, np.ndarray) and argument.size:
            first, stride = argument.ctypes.data, argument.nbytes // len(argument)
            columns.append(range(first + stride * start, first + stride * stop, stride))
        else:
            columns.append(
                [None if isinstance(argument, np.ndarray) else argument] * (stop - start)
            )
    return list(map(function, *columns))


def _in_threads(
    run: Callable[[int, int], list[int]], start: int, stop: int, threads: int
) -> list[int]:
    from concurrent.futures import ThreadPoolExecutor

    cuts = np.linspace(start, stop, threads + 1).astype(int).tolist()
    with ThreadPoolExecutor(threads) as pool:
        return [status for part in pool.map(run, cuts[:-1], cuts[1:]) for status in part]
