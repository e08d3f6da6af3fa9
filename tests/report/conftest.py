"""Results written out by hand, so that each expected word and number is known."""

from types import SimpleNamespace

import pytest

PROGRAM = """data { int N; vector[N] y; }
parameters { real mu; real<lower=0> tau; }
model {
  mu ~ normal(0, 5);
  tau ~ cauchy(0, 2.5);
  y ~ normal(mu, tau);
}
"""


def estimate(quantity, mean, sd):
    return {
        "quantity": quantity,
        "mean": mean,
        "sd": sd,
        "mcse": sd / 50,
        "median": mean,
        "lower": mean - 1.96 * sd,
        "upper": mean + 1.96 * sd,
    }


def shift(row, hyperparameter, line, size, value=2.5):
    return {
        "quantity": row["quantity"],
        "hyperparameter": hyperparameter,
        "line": line,
        "value": value,
        "derivative": size * row["sd"] / value,
        "mcse": 0.01 * row["sd"] / value,
        "step": value,
        "shift": size,
        "sd_derivative": 0.0,
    }


def audit(**changes):
    mu, tau = estimate("mu", 4.9, 2.2), estimate("tau", 3.0, 2.0)
    return {
        "format": 1,
        "kind": "audit",
        "method": "importance",
        "engine": "stanli",
        "trusted": True,
        "reasons": [],
        "seconds": 0.04,
        "posterior": [mu, tau],
        "prior": [
            shift(mu, "mu ~ normal: sigma", 4, 0.2, 5),
            shift(mu, "tau ~ cauchy: sigma", 5, -0.01),
            shift(tau, "mu ~ normal: sigma", 4, 0.02, 5),
            shift(tau, "tau ~ cauchy: sigma", 5, -0.6),
        ],
        "power": [],
        "what_if": [],
        "rows": [],
        "overturn": [],
        "skipped": [],
        "diagnostics": {
            "pareto_k": 0.21,
            "ess": 1500.0,
            "weights": {"rank": [1, 10, 2000], "weight": [4.0, 2.0, 0.1]},
        },
        "run": {
            "command": ["standfast", "audit", "model.stan", "data.json"],
            "options": {"level": 0.95, "threshold": 0.0},
            "seed": 17,
            "versions": {"standfast": "0.1.0"},
            "program": PROGRAM,
            "program_name": "model.stan",
            "hashes": {"model.stan": "0123456789abcdef" * 4},
        },
        **changes,
    }


def large():
    """1,000 group effects, declared before the one scale that a reader cares about."""
    rows = [estimate(f"z[{index}]", (index * 37 % 101) / 20, 1.0) for index in range(1, 1001)]
    rows.append(estimate("tau", 300.0, 20.0))
    prior = [
        shift(row, f"scale[{column}]", 5, (index * column % 17) / 30)
        for index, row in enumerate(rows)
        for column in range(1, 21)
    ]
    return audit(posterior=rows, prior=prior)


def comparison():
    """NUTS, a method that agrees, one whose sd of mu is 31% of the truth, and one that failed."""

    def method(name, rows, reasons=()):
        return audit(method=name, posterior=rows, prior=[], trusted=not reasons, reasons=reasons)

    tau = estimate("tau", 3.0, 2.0)
    methods = [
        method("nuts", [estimate("mu", 4.9, 2.0), tau]),
        method("lrvb", [estimate("mu", 5.0, 2.1), tau]),
        method("advi", [estimate("mu", 4.3, 0.62), tau], ["Its sds are too small."]),
        method("pathfinder", [], ["CmdStan said: no path succeeded."]),
    ]
    return {"format": 1, "kind": "compare", "methods": methods, "run": audit()["run"]}


@pytest.fixture(scope="session")
def made():
    return SimpleNamespace(
        audit=audit, large=large, comparison=comparison, estimate=estimate, shift=shift
    )
