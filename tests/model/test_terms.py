import pytest

from standfast.model.parser import parse
from standfast.model.terms import find_terms

HEAD = """
functions {
  vector scaled(vector z, real s) { return z * s; }
  void priors_lp(real x) { x ~ normal(0, 1); }
  void both_lp(real x, vector y) { x ~ normal(0, 1); y ~ normal(x, 1); }
}
data { int N; vector[N] y; vector[N] x; array[N] int g; real m; real U; }
parameters { real mu; real<lower=0> s; vector[N] z; }
"""


@pytest.mark.parametrize(
    ("body", "roles"),
    [
        ("mu ~ normal(m, 1); y ~ normal(mu, s);", "prior likelihood"),
        ("y - mu ~ normal(0, s); z[g] ~ normal(0, 3);", "likelihood prior"),
        ("vector[N] e = (y - mu) / s; e ~ std_normal();", "likelihood"),
        ("z .* x ~ normal(0, 2); y ~ normal(z .* x, 1);", "prior likelihood"),
        ("z ~ normal(mu, s);", "layer"),
        (
            "z ~ std_normal(); s ~ normal(0, 1); y ~ normal(mu + s * z, 1);",
            "layer prior likelihood",
        ),
        ("z ~ std_normal(); y ~ normal(scaled(z, s), 1);", "layer likelihood"),
        ("z ~ std_normal(); y ~ normal(mu + x .* z, s);", "prior likelihood"),
        ("y ~ normal(mu, s); target += normal_lccdf(U | mu, s);", "likelihood likelihood"),
        ("target += normal_lpdf(z | mu, s) - N * normal_lccdf(0 | mu, s);", "layer layer"),
        ("target += normal_lpdf(s | 0, 1) - normal_lccdf(0 | 0, 1);", "prior constant"),
        ("target += log_mix(0.5, normal_lpdf(y | mu, 1), normal_lpdf(y | 0, 1));", "likelihood"),
        ("y ~ normal(mu, s); target += -N * log(s);", "likelihood unknown"),
        ("y ~ normal(mu, s); target += -square(mu - m);", "likelihood prior"),
        ("for (n in 1:N) if (g[n] == 1) target += log(s);", "likelihood"),
        (
            "real lp = normal_lpdf(mu | 0, 1); lp += normal_lpdf(y | mu, 1); target += lp;",
            "prior likelihood",
        ),
        ("priors_lp(mu); both_lp(s, y);", "prior unknown"),
        ('print("mu ~ normal(0, 1);"); /* y ~ normal(mu, 1); */ // s ~ normal(0, 1);\n', ""),
    ],
)
def test_roles(body, roles):
    assert [t.role for t in find_terms(parse(f"{HEAD} model {{ {body} }}"))] == roles.split()


@pytest.mark.parametrize(
    ("effects", "role"),
    [
        ("fma(t, z, m)", "layer"),
        ("m + t * cumulative_sum(z)", "layer"),
        ("m + (z - mean(z)) * t", "layer"),
        ("t * exp(z)", "prior"),
        ("t * (z + m)", "prior"),
    ],
)
def test_the_twin_of_a_layer_in_other_spellings(effects, role):
    code = f"""data {{ vector[3] y; }} parameters {{ real m; real<lower=0> t; vector[3] z; }}
    model {{ z ~ std_normal(); y ~ normal({effects}, 1); }}"""
    assert find_terms(parse(code))[0].role == role
