"""One cell of the grid: simulate, fit, and score on the test rows."""

import time
from typing import Any

import numpy as np

from standfast import __version__
from standfast.arrays import Matrix, Vector
from standfast.errors import StandfastError
from standfast.studies.grid import Cell
from standfast.studies.misspecification import linear, safebayes, scores
from standfast.studies.misspecification.data import NOISES, Rows, merged, simulate
from standfast.studies.misspecification.models import Regression
from standfast.studies.misspecification.plan import CLOSED_FORMS, PAPER, TEST_POINTS, Effort
from standfast.threads import one_blas_thread

# Ten points to the shortest wave of the features, and one at the origin.
CURVE = np.linspace(-1, 1, 501)


def run_cell(cell: Cell) -> dict[str, Any]:
    """Return the cell's measurements, with a `curve` of its fit if it is pictured."""
    if cell["version"] != __version__:
        raise StandfastError(
            f"A worker has standfast {__version__}. Install {cell['version']} on every worker."
        )
    training, test = simulate(cell["noise"], cell["n"], TEST_POINTS, cell["seed"])
    rng = np.random.default_rng([cell["seed"], cell["n"], list(NOISES).index(cell["noise"])])
    regression = Regression(cell["width"])
    solve = _closed_form if cell["method"] in CLOSED_FORMS else _from_draws
    # Sums then have one order, so a row does not depend on the worker's count of cores.
    with one_blas_thread():
        return solve(cell, regression, training, test, rng)


def _closed_form(
    cell: Cell, regression: Regression, training: Rows, test: Rows, rng: np.random.Generator
) -> dict[str, Any]:
    start, method = time.perf_counter(), cell["method"]
    inputs = regression.inputs(training.x)
    rate = safebayes.learning_rate(inputs, training.y) if method == "safebayes" else 1.0
    posterior = linear.exact(inputs, training.y, training.counts, rate)
    if method in ("vb", "vb-diagonal"):
        posterior = linear.variational(posterior)
    if method == "vb-diagonal":
        posterior = linear.diagonal(posterior)
    found: dict[str, Any] = {"seconds": time.perf_counter() - start, "converged": True}
    found |= scores.scores(linear.predictive(posterior, regression.inputs(test.x), test.y), test)
    found |= {"l2_distance": linear.l2_distance(posterior), "learning_rate": rate}
    if cell["pictured"]:
        found["curve"] = _curve(
            regression, *linear.draw(posterior, PAPER.draws, rng), training, rng
        )
        found["curve"]["mean"] = _short(regression.inputs(CURVE) @ posterior.mean)
    return found


def _from_draws(
    cell: Cell, regression: Regression, training: Rows, test: Rows, rng: np.random.Generator
) -> dict[str, Any]:
    from standfast.studies.misspecification import methods

    methods.compile_for(cell)
    start = time.perf_counter()
    effort, scaled = Effort(**cell["effort"]), cell["coordinates"] == "scaled"
    job = methods.Job(regression, merged(training), effort, rng, scaled, cell["structured"])
    draws = methods.METHODS[cell["method"]](job)
    found: dict[str, Any] = {"seconds": time.perf_counter() - start, "learning_rate": 1.0}
    found |= {"converged": not draws.reasons, "reason": " ".join(draws.reasons) or None}
    predictions = regression.predict(draws.weights, regression.inputs(test.x))
    found |= scores.scores(scores.from_draws(predictions, draws.variances, test.y), test)
    found["elbo"] = draws.elbo
    if not regression.width:
        found["l2_distance"] = scores.l2_distance(draws.weights, draws.variances)
    if cell["pictured"]:
        found["curve"] = _curve(regression, draws.weights, draws.variances, training, rng)
    return found


def _curve(
    regression: Regression,
    weights: Matrix,
    variances: Vector,
    training: Rows,
    rng: np.random.Generator,
) -> dict[str, list[float]]:
    """Return the predictive mean and 95% interval on an even grid over [-1, 1], and the data."""
    predictions = regression.predict(weights, regression.inputs(CURVE))
    # One noise for all x keeps the band smooth. A point estimate has one draw, which is repeated.
    noise = np.sqrt(variances) * rng.normal(
        size=len(variances) if len(variances) > 1 else PAPER.draws
    )
    lower, upper = np.quantile(predictions + noise[:, None], [0.025, 0.975], axis=0)
    rows = merged(training)
    parts = {"mean": predictions.mean(axis=0), "lower": lower, "upper": upper}
    return {name: _short(values) for name, values in {**parts, "x": rows.x, "y": rows.y}.items()}


def _short(values: Vector) -> list[float]:
    return np.round(values, 4).tolist()
