"""One run of a CmdStan method through cmdstanpy: its draws, or the reason that there are none."""

import shutil
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil

from standfast.arrays import Array, Matrix, Vector
from standfast.errors import FitError, InputError
from standfast.inference.approximation import check_approximation
from standfast.inference.result import Check, Fit, Request
from standfast.inference.rounding import to_points
from standfast.inference.sample import Sample
from standfast.model.cmdstan_engine import FULL_PRECISION, CmdStanEngine, stans_words
from standfast.model.model import Model, without_generated
from standfast.model.stanli_engine import cores
from standfast.progress import step
from standfast.toolchain.cache import check_room, scratch
from standfast.toolchain.cmdstan import compile_program
from standfast.toolchain.process import kill
from standfast.toolchain.stan_csv import column_name, read_stan_csv, stan_name

if TYPE_CHECKING:
    from cmdstanpy import CmdStanModel

# An approximation's draws. Their own error is then 0.016 sd, a sixth of what its check allows.
DRAWS = 4000
# After an interrupt, a thread may yet start its process, so they are looked for this often.
STOP_SECONDS = 0.05

_running: set[Path] = set()
_LABELS = {
    "sample": "NUTS",
    "variational": "ADVI",
    "pathfinder": "Pathfinder",
    "optimize": "the optimiser",
}


@dataclass(frozen=True, eq=False)
class Run:
    """`parameters` is (chains, rows, P), and each of `stats`, such as ``lp__``, (chains, rows).

    `output` is what the first chain printed. `started` is `time.perf_counter()` after compiling.
    """

    parameters: Array
    stats: dict[str, Matrix]
    output: str
    started: float
    inverse_metrics: Array | None = None


def executable_for(model: Model, stanc_optimizations: bool = False) -> "CmdStanModel":
    """Return the compiled program. The model itself computes generated quantities, on demand."""
    engine = model.engine
    code = engine.code if isinstance(engine, CmdStanEngine) else without_generated(model.code)
    return compile_program(code, ["--O1"] if stanc_optimizations else [])


def run_cmdstan(
    model: Model, method: str, seed: int, stanc_optimizations: bool = False, **arguments: Any
) -> Run:
    """Call a `method` of cmdstanpy's model with `arguments`. FitError has CmdStan's last words."""
    import cmdstanpy

    executable, engine = executable_for(model, stanc_optimizations), model.engine
    data = engine.data_json() if isinstance(engine, CmdStanEngine) else model.data_json
    label, started = _LABELS[method], time.perf_counter()
    defaults: dict[str, Any] = {"sig_figs": FULL_PRECISION, "seed": seed % 2**32}
    if method == "sample":
        defaults["show_progress"] = False
    with scratch() as folder, step(f"Running {label} in CmdStan"), cmdstanpy.disable_logging():
        (folder / "data.json").write_text(data, encoding="utf-8")
        try:
            with _no_survivors(folder):
                fit = getattr(executable, method)(
                    str(folder / "data.json"), output_dir=folder, **defaults | arguments
                )
        except (RuntimeError, ValueError, IndexError) as error:
            check_room(folder)
            if not (outputs := _outputs(folder)):
                raise InputError(
                    f"CmdStan cannot run {label} with these settings: {error}"
                ) from None
            # Of several chains, the one that failed is the one that did not finish.
            output = min(outputs, key=lambda text: "Elapsed Time" in text)
            words = stans_words(output, model.source) or str(error)
            raise FitError(f"CmdStan stopped {label}. Its last words:\n{words}") from None
        check_room(folder)
        metrics = fit.inv_metric if method == "sample" else None
        return Run(*_read(model, folder), _outputs(folder)[0], started, metrics)


def run_together(
    models: Sequence[Model], method: str, seed: int, **arguments: Any
) -> list[Future[Run]]:
    """Make `run_cmdstan`'s run of each model, one on each core, and return when all have ended."""
    import cmdstanpy

    # Only this thread sees an interrupt, so it does the compiling.
    for model in models:
        executable_for(model, arguments.get("stanc_optimizations", False))
    with step("Refitting"), cmdstanpy.disable_logging(), ThreadPoolExecutor(cores()) as pool:
        runs = [pool.submit(run_cmdstan, model, method, seed, **arguments) for model in models]
        try:
            wait(runs)
        finally:
            while wait(runs, timeout=STOP_SECONDS).not_done:
                for folder in list(_running):
                    _stop(folder)
    return runs


def points_of(model: Model, parameters: Matrix, seed: int) -> Matrix:
    """Return CmdStan's (S, P) values as points, or raise FitError if it has run off the map."""
    try:
        return to_points(model, parameters, seed)
    except InputError as error:
        raise FitError(
            f"CmdStan's values cannot be used, so the method diverged. {error}"
        ) from None


def initial_values(model: Model, parameters: Vector) -> dict[str, Any]:
    """Return the values of `model.parameter_names` as CmdStan's `inits`."""
    from stanio import parse_header

    variables = parse_header(",".join(map(column_name, model.parameter_names)))
    return {name: variable.extract_reshape(parameters) for name, variable in variables.items()}


def approximate_fit(
    model: Model,
    method: str,
    sample: Sample,
    request: Request,
    own: Check,
    started: float,
    check: bool,
) -> Fit:
    """Return an approximation with its verdict, which rests on an independent importance check.

    Draws that pass it are right however they were reached, so the method's `own` doubts count only
    as the causes of a failure.
    """
    unchecked = Check(("The approximation was not checked, because the setting check is off.",))
    found = (
        check_approximation(model, sample, request.seed, request.quantities) if check else unchecked
    )
    reasons = found.reasons and found.reasons + own.reasons
    seconds, diagnostics = time.perf_counter() - started, found.diagnostics | own.diagnostics
    return Fit(model, method, "cmdstan", sample, reasons, seconds, request.seed, diagnostics)


@contextmanager
def _no_survivors(folder: Path) -> Iterator[None]:
    """On an interrupt, end the processes that cmdstanpy started for `folder`; it ends none."""
    _running.add(folder)
    try:
        yield
    except BaseException as error:
        if not isinstance(error, Exception):
            # First, so that no waiting chain can start: each opens a file there before it does.
            shutil.rmtree(folder, ignore_errors=True)
        _stop(folder)
        raise
    finally:
        _running.discard(folder)


def _stop(folder: Path) -> None:
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(str(folder) in word for word in child.cmdline()):
                kill([child])


def _in_order(files: Iterator[Path]) -> list[Path]:
    """Chain 10 comes after chain 9."""
    return sorted(files, key=lambda file: (len(file.name), file.name))


def _outputs(folder: Path) -> list[str]:
    files = _in_order(folder.glob("*stdout*"))
    return [file.read_text(encoding="utf-8", errors="replace") for file in files]


def _read(model: Model, folder: Path) -> tuple[Array, dict[str, Matrix]]:
    wanted = set(model.parameter_names)

    def rename(columns: list[str]) -> list[str | None]:
        return [
            name if name in wanted or name.endswith("__") else None
            for name in map(stan_name, columns)
        ]

    try:
        tables = [read_stan_csv(file, rename) for file in _in_order(folder.glob("*.csv"))]
    except InputError as error:
        raise FitError(f"CmdStan's output is damaged. {error}") from None
    if not all(len(table.values) for table in tables):
        words = stans_words(_outputs(folder)[0], model.source)
        raise FitError(f"CmdStan gave no draws. Its last words:\n{words}")
    names = [name for name in tables[0].names if name.endswith("__")]
    stats = {name: np.array([table.columns([name])[:, 0] for table in tables]) for name in names}
    return np.array([table.columns(model.parameter_names) for table in tables]), stats
