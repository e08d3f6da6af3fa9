"""A fit from draws that the user already has: CmdStan's CSV files, or a fit of cmdstanpy's."""

import math
import os
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from standfast.errors import InputError
from standfast.inference.approximation import check_approximation
from standfast.inference.belonging import check_belonging, check_precision
from standfast.inference.checks import check_chains
from standfast.inference.nuts import sampler_stats
from standfast.inference.pathfinder import merged
from standfast.inference.result import Fit
from standfast.inference.rounding import to_points
from standfast.inference.sample import Sample
from standfast.model.model import Model
from standfast.toolchain.stan_csv import StanCsv, read_stan_csv, stan_name

# With fewer in a chain, no check has anything to measure.
MIN_DRAWS = 10
# Four chains of 1,000 draws of 100,000 parameters take a quarter of this.
MAX_FILE_BYTES = 8_000_000_000

# The column that tells each approximation, and the one that holds its draws' log density.
_APPROXIMATIONS = {
    "log_g__": ("advi", "log_p__"),
    "log_q__": ("laplace", "log_p__"),
    "lp_approx__": ("pathfinder", "lp__"),
}
# Where cmdstanpy and R's posterior package number the chains of one table.
_CHAIN_COLUMNS = ("chain__", ".chain")


def from_draws(model: Model, draws: Any, seed: int = 1) -> Fit:
    """Return a checked `Fit` of existing draws, with no new sampling.

    `draws` is a CSV file, a list of them, or what one of cmdstanpy's methods returned. Draws of
    another program or other data raise InputError.
    """
    started = time.perf_counter()
    tables = _load(model, draws)
    names = tables[0].names
    source, density = next(
        (_APPROXIMATIONS[n] for n in names if n in _APPROXIMATIONS), ("mcmc", "lp__")
    )
    chains = [_kept(chain, source) for table in tables for chain in _chains(table)]
    _check_shapes(chains)
    parameters = np.concatenate([chain.columns(model.parameter_names) for chain in chains])
    try:
        points = to_points(model, parameters, seed)
    except InputError as error:
        raise InputError(f"These draws do not belong to {model.source.name}. {error}") from None
    columns = {
        name: np.array([chain.columns([name])[:, 0] for chain in chains])
        for name in names
        if name.endswith("__")
    }
    if source == "mcmc":
        sample = Sample.from_chains(points.reshape(len(chains), -1, model.size))
        stats = sampler_stats(columns)
        check = check_chains(sample, stats)
    else:
        sample, stats = merged(points), {}
        check = check_approximation(model, sample, seed)
    recorded = columns[density].ravel() if density in columns else None
    reasons = check.reasons + check_precision(model, parameters, points, seed)
    mixed = sample if source == "mcmc" and not reasons else None
    matched = check_belonging(model, parameters, points, recorded, mixed, seed)
    diagnostics = check.diagnostics | {"source": source, "matched_by": matched}
    seconds = time.perf_counter() - started
    engine = model.engine.name
    return Fit(model, "draws", engine, sample, reasons, seconds, seed, diagnostics, {}, None, stats)


def _load(model: Model, draws: Any) -> list[StanCsv]:
    if hasattr(draws, "column_names"):
        tables = _from_cmdstanpy(draws, _rename(model, list(draws.column_names)))
        _check_columns(model, tables[0], "The fit")
        return tables
    paths = [draws] if isinstance(draws, str | os.PathLike) else draws
    if not (isinstance(paths, Sequence) and paths and isinstance(paths[0], str | os.PathLike)):
        raise InputError("The draws must be CmdStan's CSV files, or a fit from cmdstanpy.")
    tables = []
    for path in map(Path, paths):
        if path.is_file() and (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InputError(
                f"{path} has {size / 1e9:.0f} GB. The limit is {MAX_FILE_BYTES / 1e9:.0f} GB."
            )
        tables.append(read_stan_csv(path, partial(_rename, model)))
        _check_columns(model, tables[-1], str(path))
    return tables


def _rename(model: Model, columns: list[str]) -> list[str | None]:
    """Keep the sampler's columns, and every element of a parameter, in Stan's spelling.

    Letter case is ignored only for a parameter that has no column as it is spelled.
    """
    exact = {*model.parameter_names, *_CHAIN_COLUMNS}
    names = [name if name in exact else stan_name(name.replace(" ", "")) for name in columns]
    absent = {name.lower(): name for name in exact.difference(names)}
    names = [name if name in exact else absent.get(name.lower(), name) for name in names]
    variables = {name.partition("[")[0] for name in exact}
    return [
        name.lower()
        if name.endswith("__")
        else name
        if name.partition("[")[0] in variables
        else None
        for name in names
    ]


def _from_cmdstanpy(fit: Any, names: list[str | None]) -> list[StanCsv]:
    """Ask the fit itself, since one that was pickled has outlived its files."""
    if hasattr(type(fit), "variational_sample"):
        values = fit.variational_sample
    elif hasattr(type(fit), "draws"):
        values = fit.draws()
    else:
        raise InputError(f"A {type(fit).__name__} holds no draws. Give the fit of a sampler.")
    kept = [index for index, name in enumerate(names) if name]
    chains = np.moveaxis(values, 1, 0) if values.ndim == 3 else [values]
    return [StanCsv(tuple(filter(None, names)), chain[:, kept], {}) for chain in chains]


def _check_columns(model: Model, table: StanCsv, origin: str) -> None:
    if table.settings.get("method") == "optimize":
        raise InputError(f"{origin} holds an optimiser's path, not draws from the posterior.")
    present, program = set(table.names), model.source.name
    if len(present) < len(table.names):
        twice = next(name for name in table.names if table.names.count(name) > 1)
        raise InputError(f"{origin} has two columns for {twice}. Keep one.")
    advice = "Give the program and the data that these draws came from."
    if missing := [name for name in model.parameter_names if name not in present]:
        raise InputError(
            f"{origin} has no column for {missing[0]}, a parameter of {program} with this data.\n"
            + advice
        )
    known = {*model.parameter_names, *_CHAIN_COLUMNS}
    if extra := [name for name in table.names if name not in known and not name.endswith("__")]:
        raise InputError(
            f"{origin} has {extra[0]}, which {program} does not have with this data.\n{advice}"
        )


def _chains(table: StanCsv) -> list[StanCsv]:
    column = next((name for name in _CHAIN_COLUMNS if name in table.names), None)
    if column is None or not len(table.values):
        return [table]
    labels = table.columns([column])[:, 0]
    if not np.isfinite(labels).all():
        raise InputError(f"The column {column} must hold the number of each draw's chain.")
    return [
        StanCsv(table.names, table.values[labels == k], table.settings) for k in np.unique(labels)
    ]


def _kept(chain: StanCsv, source: str) -> StanCsv:
    """Drop what is no draw: warm-up, or the mean that ADVI writes first."""
    settings, first = chain.settings, 0
    warmup, thin = settings.get("num_warmup", ""), settings.get("thin", "1")
    if source == "advi":
        first = int(not chain.columns(["log_g__"])[:1].any())
    elif (warmup + thin).isdecimal() and warmup and "save_warmup" in settings:
        if settings["save_warmup"].lower() in ("1", "true"):
            first = math.ceil(int(warmup) / max(int(thin or 1), 1))
    elif "stepsize__" in chain.names:
        # Without the comments, warm-up shows as a step size that changes at nearly every row.
        changes = np.flatnonzero(np.diff(chain.columns(["stepsize__"])[:, 0])) + 1
        if len(changes) and changes[-1] / 2 < len(changes) and changes[-1] < len(chain.values) - 1:
            first = int(changes[-1])
    return StanCsv(chain.names, chain.values[first:], settings)


def _check_shapes(chains: list[StanCsv]) -> None:
    lengths = [len(chain.values) for chain in chains]
    if len({frozenset(chain.names) for chain in chains}) > 1:
        raise InputError("The files have different columns. Give the chains of one run.")
    if min(lengths) < MIN_DRAWS:
        raise InputError(
            f"Chain {np.argmin(lengths) + 1} has {min(lengths)} draws after warm-up, and an audit "
            "needs hundreds. Did its run finish?"
        )
    if len(set(lengths)) > 1:
        raise InputError(
            f"The chains have different numbers of draws: {', '.join(map(str, lengths))}. "
            "Leave out any chain that did not finish."
        )
    if len({chain.values.tobytes() for chain in chains}) < len(chains):
        raise InputError("Two chains hold the same draws. Give each file once.")
