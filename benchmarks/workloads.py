"""Programs with simulated data, for features.py.

    python benchmarks/workloads.py NAME SIZE     writes model.stan and data.json here

Every program's priors read the same three data: prior_mean, prior_sd and rate.
"""

import sys
from pathlib import Path

import numpy as np
import orjson

PRIORS = {"prior_mean": 0.0, "prior_sd": 2.5, "rate": 1.0}
PRIOR_DATA = "real prior_mean; real<lower=0> prior_sd, rate;"
ROWS_PER_GROUP, ITEMS = 20, 12


def regression(rng: np.random.Generator, rows: int) -> tuple[str, dict]:
    x = rng.normal(size=(rows, 5))
    y = x @ [3 / rows**0.5, 1, -1, 0.5, 2] + rng.normal(size=rows)
    code = """data { @ int N; matrix[N, 5] X; vector[N] y; }
parameters { vector[5] b; real<lower=0> sigma; }
model {
  b ~ normal(prior_mean, prior_sd);
  sigma ~ exponential(rate);
  y ~ normal_id_glm(X, 0, b, sigma);
}"""
    return code, {"N": rows, "X": x, "y": y}


def mixture(rng: np.random.Generator, rows: int) -> tuple[str, dict]:
    y = np.where(rng.random(rows) < 0.35, rng.normal(-2, 0.7, rows), rng.normal(2, 1.1, rows))
    code = """data { @ int N; vector[N] y; }
parameters { ordered[2] b; vector<lower=0>[2] sigma; real<lower=0, upper=1> share; }
model {
  b ~ normal(prior_mean, prior_sd);
  sigma ~ exponential(rate);
  for (n in 1:N)
    target += log_mix(share, normal_lpdf(y[n] | b[1], sigma[1]),
                      normal_lpdf(y[n] | b[2], sigma[2]));
}"""
    return code, {"N": rows, "y": y}


def _grouped(rng: np.random.Generator, groups: int) -> tuple[np.ndarray, dict]:
    group = np.repeat(np.arange(groups), ROWS_PER_GROUP)
    x = np.column_stack([np.ones(len(group)), rng.normal(size=(len(group), 2))])
    predictor = x @ [0.5, 0.3, -0.2] + rng.normal(0, 0.6, groups)[group]
    return predictor, {"N": len(group), "J": groups, "X": x, "group": group + 1}


def glmm(rng: np.random.Generator, groups: int) -> tuple[str, dict]:
    predictor, data = _grouped(rng, groups)
    code = """data { @ int N, J; matrix[N, 3] X; array[N] int group, y; }
parameters { vector[3] b; real<lower=0> sigma; vector[J] z; }
model {
  b ~ normal(prior_mean, prior_sd);
  sigma ~ exponential(rate);
  z ~ std_normal();
  y ~ poisson_log_glm(X, sigma * z[group], b);
}"""
    return code, data | {"y": rng.poisson(np.exp(predictor))}


def lmm(rng: np.random.Generator, groups: int) -> tuple[str, dict]:
    predictor, data = _grouped(rng, groups)
    code = """data { @ int N, J; matrix[N, 3] X; array[N] int group; vector[N] y; }
parameters { vector[3] b; vector<lower=0>[2] sigma; vector[J] u; }
model {
  b ~ normal(prior_mean, prior_sd);
  sigma ~ exponential(rate);
  u ~ normal(0, sigma[1]);
  y ~ normal(X * b + u[group], sigma[2]);
}"""
    return code, data | {"y": rng.normal(predictor)}


def series(rng: np.random.Generator, length: int) -> tuple[str, dict]:
    y, noise = np.zeros(length), rng.normal(size=length)
    for t in range(1, length):
        y[t] = 0.3 + 0.7 * y[t - 1] + 0.4 * noise[t - 1] + noise[t]
    code = """data { @ int T; vector[T] y; }
parameters { real level; vector<lower=-1, upper=1>[2] b; real<lower=0> sigma; }
model {
  vector[T] shock;
  shock[1] = 0;
  for (t in 2:T) shock[t] = y[t] - level - b[1] * y[t - 1] - b[2] * shock[t - 1];
  level ~ normal(prior_mean, prior_sd);
  sigma ~ exponential(rate);
  shock[2:] ~ normal(0, sigma);
}"""
    return code, {"T": length, "y": y}


def irt(rng: np.random.Generator, people: int) -> tuple[str, dict]:
    person, item = np.indices((people, ITEMS)).reshape(2, -1)
    odds = rng.normal(0, 1.2, people)[person] - np.linspace(-1.5, 1.5, ITEMS)[item]
    code = """data { @ int N, P, I; array[N] int person, item, y; }
parameters { vector[I] b; real<lower=0> sigma; vector[P] ability; }
model {
  b ~ normal(prior_mean, prior_sd);
  sigma ~ exponential(rate);
  ability ~ std_normal();
  y ~ bernoulli_logit(sigma * ability[person] - b[item]);
}"""
    data = {"N": len(item), "P": people, "I": ITEMS, "person": person + 1, "item": item + 1}
    return code, data | {"y": 1 * (rng.logistic(size=len(item)) < odds)}


def ode(rng: np.random.Generator, rows: int) -> tuple[str, dict]:
    times = np.linspace(0.2, 12, rows)
    y = np.log(8 / (1 + 15 * np.exp(-0.7 * times))) + rng.normal(0, 0.15, rows)
    code = """functions {
  vector growth(real t, vector x, vector b) { return exp(b[1]) * x .* (1 - x / exp(b[2])); }
}
data { @ int N; array[N] real times; vector[N] y; }
parameters { vector[3] b; real<lower=0> sigma; }
model {
  array[N] vector[1] x = ode_rk45(growth, [exp(b[3])]', 0, times, b);
  b ~ normal(prior_mean, prior_sd);
  sigma ~ exponential(rate);
  y ~ normal(log(x[:, 1]), sigma);
}"""
    return code, {"N": rows, "times": times, "y": y}


def sites(rng: np.random.Generator, count: int) -> tuple[str, dict]:
    """Write people.csv, and return the meta-analysis that a user would write for it."""
    from trials import PEER, PER_ARM, simulate

    people = simulate(rng, count, PER_ARM)
    people.to_csv("people.csv", index=False)
    arms = people.groupby(["site", "treated"]).outcome
    effect, se = (
        arms.mean().unstack().diff(axis=1)[1],
        (arms.sem().unstack() ** 2).sum(axis=1) ** 0.5,
    )
    priors = {"tau_mean": 0, "tau_sd": 5, "spread_scale": 1}
    return PEER, {"K": count, "effect": effect.tolist(), "se": se.tolist(), **priors}


MAKERS = {f.__name__: f for f in (regression, mixture, glmm, lmm, series, irt, ode, sites)}

if __name__ == "__main__":
    program, values = MAKERS[sys.argv[1]](np.random.default_rng(1), int(sys.argv[2]))
    Path("model.stan").write_text(program.replace("@", PRIOR_DATA))
    Path("data.json").write_bytes(orjson.dumps(PRIORS | values, option=orjson.OPT_SERIALIZE_NUMPY))
