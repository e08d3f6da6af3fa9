"""Stan in this process, through stanli's C interface.

stanli's Python methods cost 4 microseconds a call, more than a small model's gradient, and its
sampler drops the unconstrained draws. So this file calls the C functions, at a pinned version.
"""

import ctypes
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache
from itertools import repeat
from typing import Any

import numpy as np
import stanli

from standfast.arrays import Array, Matrix, Vector
from standfast.errors import InputError

# Python sees Ctrl-C only between chunks of calls, so a chunk is kept this short.
CHUNK_SECONDS = 0.1
# Below this cost of a call, threads lose more in handing over the interpreter than they gain.
THREAD_SECONDS = 1e-4

_library = ctypes.CDLL(str(stanli._runtime_lib_path()))
_library.stanli_grad.argtypes = [ctypes.c_void_p] * 4
_library.stanli_constrain.argtypes = _library.stanli_wa_row.argtypes = [ctypes.c_void_p] * 3
_library.stanli_wa_seed.argtypes = [ctypes.c_void_p, ctypes.c_uint32]
# A program's print() would repeat at every draw, and corrupt JSON on standard output.
_DISCARD = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)(lambda text, size: None)
_library.bs_set_print_callback(_DISCARD, None)


_thread = threading.local()
_thread.has_tape = True


def prepare_thread() -> None:
    """Give this thread Stan's autodiff tape, without which an ODE's gradient crashes Python.

    The thread that loaded stanli has one. In others, only the BridgeStan calls make it.
    """
    if not hasattr(_thread, "has_tape"):
        _tape_maker().log_density(np.zeros(1))
        _thread.has_tape = True


@cache
def _tape_maker() -> Any:
    code = "parameters { real x; } model { x ~ std_normal(); }"
    return stanli.bridgestan_model(mir=translate(code), capture_stan_prints=False)


@lru_cache(maxsize=64)
def translate(code: str) -> str:
    """Return stanc's intermediate form. RuntimeError carries Stan's message."""
    return str(stanli.stan_to_mir(code))


def cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class StanliEngine:
    """An `Engine`. RuntimeError from the constructor carries stanli's message."""

    name = "stanli"

    def __init__(self, code: str, data_json: str) -> None:
        self._program = {"mir": translate(code), "data": data_json}
        started = time.perf_counter()
        self.native = self._load()
        self._load_seconds = time.perf_counter() - started
        self._copies = [self.native]
        self._busy_seconds = 0.0
        self.size: int = self.native.n_unconstrained
        self.parameter_names: tuple[str, ...] = tuple(self.native.constrained_names)
        names, self._derives = self.native._column_names()
        self.names: tuple[str, ...] = tuple(names)
        # Constraining alone runs the model block too, and a whole row of output does not.
        self._cheap_row = "generated" not in code and len(names) <= 4 * len(self.parameter_names)

    def _load(self) -> Any:
        prepare_thread()
        # The warning is about generated quantities that are left out; `names` shows which.
        with warnings.catch_warnings(action="ignore"):
            return stanli.Model(**self._program)

    def log_density(self, points: Matrix) -> Vector:
        values = np.empty(len(points))
        failed = self._each(_library.stanli_grad, [points, values, None])
        values[failed | ~np.isfinite(values)] = -np.inf
        return values

    def gradient(self, points: Matrix) -> tuple[Vector, Matrix]:
        values, gradients = np.empty(len(points)), np.empty(points.shape)
        failed = self._each(_library.stanli_grad, [points, values, gradients])
        failed |= ~np.isfinite(values)
        if failed.any():
            values[failed], gradients[failed] = -np.inf, np.nan
        return values, gradients

    def constrain(self, points: Matrix, derived: bool, seed: int) -> Matrix:
        width = len(self.names if derived else self.parameter_names)
        whole = self._derives and (derived or self._cheap_row)
        values = np.empty((len(points), len(self.names) if whole else width))
        _library.stanli_wa_seed(self.native._m, seed % 2**32)
        function = _library.stanli_wa_row if whole else _library.stanli_constrain
        # Generated quantities read one stream of random numbers, so they get one thread.
        values[self._each(function, [points, values], parallel=not whole)] = np.nan
        return values[:, :width]

    def unconstrain(self, parameters: Matrix) -> Matrix:
        try:
            points = [self._bridge.param_unconstrain(row) for row in parameters]
        except RuntimeError as error:
            raise InputError(f"A value is outside its declared constraint: {error}") from None
        return np.reshape(points, (len(parameters), self.size))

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

    def _each(
        self, function: Callable[..., int], arrays: list[Any], parallel: bool = True
    ) -> Array:
        """Call `function(model, row of each array...)` for each row. Return which calls failed."""
        count = len(arrays[0])
        columns = [_addresses(array, count) for array in arrays]
        status: list[int] = []

        def run(native: Any, start: int, stop: int) -> list[int]:
            prepare_thread()
            rows = (repeat(None) if column is None else column[start:stop] for column in columns)
            return list(map(function, repeat(native._m), *rows))

        size, threads = 1 if self._load_seconds > CHUNK_SECONDS else 64, 1
        while (done := len(status)) < count:
            started = time.perf_counter()
            if threads == 1:
                status += run(self.native, done, done + size)
            else:
                edges = np.linspace(done, min(count, done + size * threads), threads + 1)
                cuts = edges.astype(int).tolist()
                for part in _in_threads(run, self._copies, cuts[:-1], cuts[1:]):
                    status += part
            seconds = time.perf_counter() - started
            each = seconds * threads / (len(status) - done)
            size = int(CHUNK_SECONDS / (each + 1e-7)) + 1
            if parallel and each > THREAD_SECONDS:
                threads = self._threads_after(seconds)
        return np.array(status, dtype=bool)

    def _threads_after(self, seconds: float) -> int:
        """Threads cannot share a model. Load another once the work has cost several loads."""
        self._busy_seconds += seconds
        worth = self._busy_seconds > 4 * len(self._copies) * (self._load_seconds + 0.01)
        if worth and len(self._copies) < cores():
            _tape_maker()
            self._copies.append(self._load())
        return len(self._copies)


def _addresses(array: Array | None, count: int) -> range | list[int] | None:
    if array is None:
        return None
    start, stride = array.ctypes.data, array.itemsize * (array.size // max(count, 1))
    return range(start, start + stride * count, stride) if stride else [start] * count


def _in_threads(function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(function, *arguments))
