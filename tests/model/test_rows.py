"""Row terms against scipy, and a weight of 0 against a deleted row."""
# ruff: noqa: E501

import numpy as np
import pytest
from scipy import special, stats

from standfast.errors import InputError
from standfast.model.model import Model
from standfast.model.rows import find_rows, pointwise_log_likelihood
from standfast.model.rows_anchors import NoRows
from standfast.model.rows_plan import plan_rows
from standfast.model.rows_rewrite import scoring_code

N = 7
RNG = np.random.default_rng(4)
COLUMNS = {
    "x": RNG.normal(size=N),
    "y": RNG.uniform(0.5, 3, size=N),
    "X": RNG.normal(size=(N, 2)),
    "V": RNG.normal(size=(N, 2)),
    "k": np.array([0, 3, 1, 0, 2, 5, 1]),
    "z": np.array([1, 0, 0, 1, 1, 0, 1]),
    "c": np.array([1, 3, 2, 2, 1, 3, 3]),
    "m": np.full(N, 6),
}
x, y, X, V, k, z, c, m = COLUMNS.values()
POINTS = RNG.normal(size=(3, 4)) * 0.4
TEMPLATE = """
functions {{ {functions} }}
data {{
  int N; vector[N] x; vector[N] y; matrix[N, 2] X; array[N] vector[2] V;
  array[N] int k; array[N] int z; array[N] int c; array[N] int m;
}}
transformed data {{ int prior_only = 0; array[N] int seq = linspaced_int_array(N, 1, N); {data} }}
parameters {{ real a; vector[2] b; real<lower=0> s; {parameters} }}
transformed parameters {{ {derived} }}
model {{ a ~ normal(0, 3); b ~ normal(0, 2); s ~ exponential(1);
  {body}
}}"""


def build(body, keep=slice(None), functions="", data="", parameters="", derived=""):
    values = {name: column[keep] for name, column in COLUMNS.items()}
    code = TEMPLATE.format(
        body=body, functions=functions, data=data, parameters=parameters, derived=derived
    )
    return Model.from_code(code, {"N": len(values["x"]), **values}, engine="stanli")


def normal(a, b, s):
    return stats.norm.logpdf(y, a + X @ b, s)


def logistic(a, b, s):
    return stats.bernoulli.logpmf(z, special.expit(a + X @ b))


def poisson(a, b, s):
    return stats.poisson.logpmf(k, np.exp(a + X @ b))


def ordered(a, b, s):
    below = special.expit(np.array([-np.inf, a, a + s, np.inf])[:, None] - X @ b)
    return np.log(np.diff(below, axis=0)[c - 1, np.arange(N)])


def categorical(a, b, s):
    logits = np.array([0, a, s]) + X @ np.column_stack([b, -b, 2 * b])
    return special.log_softmax(logits, axis=1)[np.arange(N), c - 1]


def censored(a, b, s):
    return np.where(z, stats.norm.logsf(y, a + X @ b, s), normal(a, b, s))


def truncated(a, b, s):
    return normal(a, b, s) - stats.norm.logsf(0, a + X @ b, s)


def hurdle(a, b, s):
    positive = special.log_expit(-a) + stats.poisson.logpmf(k, s) - np.log1p(-np.exp(-s))
    return np.where(k == 0, special.log_expit(a), positive)


def mixture(a, b, s):
    return np.log(0.3 * stats.norm.pdf(y, b[0], s) + 0.7 * stats.norm.pdf(y, b[1], s))


def bivariate(a, b, s):
    return stats.multivariate_normal.logpdf(V, b, [[1 + s, 0.5], [0.5, 1]])


BRMS_THREADS = """
real partial_log_lik_lpmf(array[] int seq, int start, int end, data vector Y, data matrix Xc,
                          vector b, real Intercept, real sigma) {
  real ptarget = 0;
  int N = end - start + 1;
  ptarget += normal_id_glm_lupdf(Y[start:end] | Xc[start:end], Intercept, b, sigma);
  return ptarget;
}"""
SLICED = """real part(array[] int z, int start, int end, matrix X, real a, vector b) {
  return bernoulli_logit_lpmf(z | a + X[start:end] * b);
}"""
OWN = "real own_lpdf(vector y, vector mu, real s) { return normal_lpdf(y | mu, s); }"
COVARIANCE = "[[1 + s, 0.5], [0.5, 1]]"

# name: (outcome, expected terms, model block, other parts of the program)
FORMS = {
    "vectorised": ("y", normal, "y ~ normal(a + X * b, s);", {}),
    "loop": ("y", normal, "for (n in 1:N) y[n] ~ normal(a + X[n] * b, s);", {}),
    "unnormalised": ("y", normal, "target += normal_lupdf(y | a + X * b, // mean\n s);", {}),
    "with a prior": ("y", normal, "target += normal_lpdf(y | a + X * b, s) + normal_lpdf(a | 0, 1);", {}),
    "residual": ("y", normal, "y - a - X * b ~ normal(0, s);", {}),
    "named residual": ("y", normal, "vector[N] r = y - a - X * b; r ~ normal(0, s);", {}),
    "slices": ("y", normal, "y[1] ~ normal(a + X[1] * b, s); tail(y, N - 1) ~ normal(a + X[2:N] * b, s);", {}),
    "reversed": ("y", normal, "y[sort_desc(seq)] ~ normal(a + X[sort_desc(seq)] * b, s);", {}),
    "accumulated": ("y", normal, "real ll = 0; for (n in 1:N) ll += normal_lpdf(y[n] | a + X[n] * b, s); target += ll;", {}),
    "log_lik": ("y", normal, "target += sum(log_lik);", {"derived": "vector[N] log_lik; for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | a + X[n] * b, s);"}),
    "own density": ("y", normal, "y ~ own(a + X * b, s);", {"functions": OWN}),
    "by hand in a loop": ("y", normal, "for (n in 1:N) { target += -square((y[n] - a - X[n] * b) / s) / 2; target += -log(s * sqrt(2 * pi())); }", {}),
    "by hand on vectors": ("x", lambda a, b, s: x * (X @ b) - np.exp(X @ b), "vector[N] eta = X * b; target += dot_product(x, eta) - sum(exp(eta));", {}),
    "jacobian": ("y", lambda a, b, s: stats.lognorm.logpdf(y, s, scale=np.exp(a)), "log(y) ~ normal(a, s); target += -sum(log(y));", {}),
    "survey weights": ("y", lambda *p: m * normal(*p), "for (n in 1:N) target += m[n] * (normal_lpdf(y[n] | a + X[n] * b, s));", {}),
    "brms": ("y", normal, "if (!prior_only) { target += normal_id_glm_lpdf(y | X, a, b, s); } target += lprior;", {"derived": "real lprior = 0; lprior += student_t_lpdf(s | 3, 0, 2.5) - 1 * student_t_lccdf(0 | 3, 0, 2.5);"}),
    "brms threads": ("y", normal, "if (!prior_only) { target += reduce_sum(partial_log_lik_lpmf, seq, 2, y, X, b, a, s); }", {"functions": BRMS_THREADS}),
    "reduce_sum": ("z", logistic, "target += reduce_sum(part, z, 1, X, a, b);", {"functions": SLICED}),
    "logistic glm": ("z", logistic, "z ~ bernoulli_logit_glm(X, a, b);", {}),
    "poisson glm": ("k", poisson, "k ~ poisson_log_glm(X, rep_vector(a, N), b);", {}),
    "negative binomial glm": ("k", lambda a, b, s: stats.nbinom.logpmf(k, s, s / (s + np.exp(a + X @ b))), "k ~ neg_binomial_2_log_glm(X, a, b, s);", {}),
    "binomial glm": ("k", lambda a, b, s: stats.binom.logpmf(k, m, special.expit(a + X @ b)), "k ~ binomial_logit_glm(m, X, a, b);", {}),
    "ordered glm": ("c", ordered, "c ~ ordered_logistic_glm(X, b, [a, a + s]');", {}),
    "categorical glm": ("c", categorical, "c ~ categorical_logit_glm(X, [0, a, s]', append_col(b, append_col(-b, 2 * b)));", {}),
    "multivariate": ("V", bivariate, f"V ~ multi_normal(b, {COVARIANCE});", {}),
    "multivariate loop": ("V", bivariate, f"for (n in 1:N) V[n] ~ multi_normal(b, {COVARIANCE});", {}),
    "log_mix": ("y", mixture, "for (n in 1:N) target += log_mix(0.3, normal_lpdf(y[n] | b[1], s), normal_lpdf(y[n] | b[2], s));", {}),
    "log_sum_exp": ("y", mixture, "for (n in 1:N) { vector[2] p = log([0.3, 0.7]'); for (j in 1:2) p[j] += normal_lupdf(y[n] | b[j], s); target += log_sum_exp(p); }", {}),
    "truncated": ("y", truncated, "y ~ normal(a + X * b, s) T[0, ];", {}),
    "truncated by hand": ("y", truncated, "vector[N] mu = a + X * b; target += normal_lpdf(y | mu, s) - normal_lccdf(0 | mu, s);", {}),
    "brms truncated": ("y", truncated, "for (n in 1:N) target += normal_lpdf(y[n] | a + X[n] * b, s) - normal_lccdf(0 * x[n] | a + X[n] * b, s);", {}),
    "truncated twice": ("y", lambda a, b, s: stats.truncnorm.logpdf(y, -a / s, (4 - a) / s, a, s), "for (n in 1:N) y[n] ~ normal(a, s) T[0, 4];", {}),
    "censored": ("y", censored, "for (n in 1:N) if (z[n]) target += normal_lccdf(y[n] | a + X[n] * b, s); else y[n] ~ normal(a + X[n] * b, s);", {}),
    "hurdle": ("k", hurdle, "for (n in 1:N) if (k[n] == 0) 1 ~ bernoulli_logit(a); else { 0 ~ bernoulli_logit(a); k[n] ~ poisson(s) T[1, ]; }", {}),
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_rows_have_their_own_terms_and_drop_like_deleted_rows(form):
    outcome, expected, body, parts = FORMS[form]
    rows = find_rows(build(body, **parts), POINTS)
    assert rows.labels == [f"{outcome}[{n}]" for n in range(1, N + 1)]
    assert not rows.plan.remarks
    terms = [expected(p[0], p[1:3], np.exp(p[3])) for p in POINTS]
    np.testing.assert_allclose(rows.score(POINTS), terms, rtol=1e-9, atol=1e-9)
    deleted = build(body, np.delete(np.arange(N), [2, 5]), **parts)
    dropped = rows.without(np.array([2, 5]))
    np.testing.assert_allclose(dropped.gradient(POINTS)[1], deleted.gradient(POINTS)[1], rtol=1e-8)


@pytest.mark.parametrize(
    "body",
    [
        "to_vector(X) ~ normal(a, s);",
        "to_vector(X') ~ normal(a, s);",
        "for (n in 1:N) X[n] ~ normal(a, s);",
        "for (j in 1:2) col(X, j) ~ normal(a, s);",
        "for (j in 1:2) for (n in 1:N) X[n][j] ~ normal(a, s);",
    ],
)
def test_each_cell_of_a_matrix_is_named_by_its_own_indices(body):
    rows = find_rows(build(body), POINTS)
    assert rows.labels[:3] == ["X[1,1]", "X[1,2]", "X[2,1]"]
    a, s = POINTS[0, 0], np.exp(POINTS[0, 3])
    np.testing.assert_allclose(rows.score(POINTS)[0], stats.norm.logpdf(X, a, s).ravel())
    change = rows.without(np.array([1])).gradient(POINTS)[1] - rows.model.gradient(POINTS)[1]
    assert change[0, 0] == pytest.approx(-(X[0, 1] - a) / s**2)


def test_log_mix_on_an_array_has_a_row_for_each_vector():
    # Only CmdStan runs the original, so the weighted copy is read directly.
    body = """array[N] vector[2] p;
    for (n in 1:N) for (j in 1:2) p[n, j] = normal_lpdf(y[n] | b[j], s);
    target += log_mix([0.3, 0.7]', p);"""
    plan = plan_rows(TEMPLATE.format(body=body, functions="", data="", parameters="", derived=""))
    code = scoring_code(plan).replace("log_mix([0.3, 0.7]', ", "log_sum_exp(log([0.3, 0.7]') + ")
    gradient = build("").variant(code).gradient([np.r_[POINTS[0], 0, np.ones(N)]])[1]
    assert [outcome.name for outcome in plan.outcomes] == ["y"]
    np.testing.assert_allclose(gradient[0, 5:], mixture(0, POINTS[0, 1:3], np.exp(POINTS[0, 3])))


def test_rows_censored_at_one_place_are_counted():
    body = "y ~ normal(a, s); target += N_high * normal_lccdf(3 | a, s);"
    found = pointwise_log_likelihood(build(body, data="int N_high = 2;"), POINTS)
    tail = stats.norm.logsf(3, POINTS[:, :1], np.exp(POINTS[:, 3:]))
    assert found["y"].shape == (3, N)
    np.testing.assert_allclose(found["N_high"], np.tile(tail, 2))


@pytest.mark.parametrize(
    ("filled", "labels"),
    [
        ("vector[N] all = y; all[{2, 5}] = missing;", [f"y[{n}]" for n in (1, 3, 4, 6, 7)]),
        ("vector[N + 2] all = append_row(y, missing);", [f"all[{n}]" for n in range(1, N + 1)]),
    ],
)
def test_an_imputed_value_is_no_row(filled, labels):
    model = build(f"{filled} all ~ normal(a, s);", parameters="vector[2] missing;")
    points = RNG.normal(size=(3, 6))
    rows = find_rows(model, points)
    assert rows.labels == labels
    a, s = points[0, 0], np.exp(points[0, 3])
    change = rows.without(np.array([0])).gradient(points)[1] - model.gradient(points)[1]
    assert change[0, [0, 4, 5]] == pytest.approx([-(y[0] - a) / s**2, 0, 0])


def test_only_rows_that_the_program_reaches_count():
    rows = find_rows(build("for (n in 1:N) if (z[n]) k[n] ~ binomial(k[n], 1 - 0 * s);"), POINTS)
    assert rows.labels == ["k[1]", "k[4]", "k[5]", "k[7]"]


@pytest.mark.parametrize(
    "body",
    [
        "for (n in 2:N) y[n] ~ normal(a * y[n - 1], s);",
        "y[2:N] ~ normal(a * y[1:(N - 1)], s);",
        "real level = 0; for (n in 1:N) { target += -square(y[n] - level); level += a * y[n]; }",
    ],
)
def test_an_outcome_that_is_also_a_predictor_is_named(body):
    [remark] = find_rows(build(body), POINTS).remarks
    assert "line 11: y also predicts other rows" in remark


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("target += -dot_self((y - a) / s) / 2; target += -N * log(s);", "N * log(s)"),
        ("target += -dot_self((y - a) / s) / 2 - 7 * log(s);", "is not a sum over rows"),
        ("(y - a) / s ~ std_normal(); target += -7 * log(s);", "none of its rows"),
        ("y ~ normal(a, 1); target += -rows(y) * square(a);", "none of its rows"),
        ("y ~ normal(a, s); target += -N * normal_lccdf(0 | a, s);", "is not a sum over rows"),
        ("y ~ multi_normal(a + x, s * identity_matrix(N));", "one joint observation"),
        ("target += -dot_self(y - mean(y) - a);", "is not a sum over rows"),
        (
            "for (i in 1:N) target += y[i] * a; for (i in 1:N) target += -exp(a + x[i]);",
            "cannot be matched to the rows",
        ),
        ("y ~ uniform(0, 5 + s);", "support that depends on parameters"),
        ("if (prior_only) y ~ normal(a, s);", "no rows"),
        ("", "no likelihood"),
    ],
)
def test_weights_that_would_not_drop_a_row_are_refused(body, cause):
    with pytest.raises(NoRows) as refusal:
        find_rows(build(body), POINTS)
    assert cause in str(refusal.value)


def test_a_bound_set_by_the_outcome_is_refused_with_its_line():
    model = build("y - shift ~ lognormal(a, s);", parameters="real<upper=min(y)> shift;")
    with pytest.raises(InputError, match=r"line 8: .* a bound of shift is set by y"):
        pointwise_log_likelihood(model, np.zeros((2, 5)))
