import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from standfast.errors import InputError
from standfast.model import edits
from standfast.model.parser import parse, parse_expression
from standfast.model.stanli_engine import translate
from standfast.model.syntax import Operation, Tilde, children, walk

EVERYTHING = """
functions {
  real f(data array[,] real x, tuple(real, vector) t);
  real f(data array[,] real x, tuple(real, vector) t) { return x[1, 1] + t.2[1]; }
  void g_lp(real x) { x ~ std_normal(); return; }
}
data { int<lower=0> N; array[N, 2] tuple(int<upper=1_000>, tuple(real, complex)) t; }
transformed data {
  real a = 1e-3, b = .5, c; int d; complex z = 2i;
  (c, d) = (t[1, 1].2.1, N %/% 2);
  print("x ~ normal(0, 1); }", a); // y ~ normal(0, 1); é
  while (a < 1) { a *= 2; if (a > b) break; else if (!d) continue; }
}
parameters { real<offset=a, multiplier=(a > 1 ? a : 1)> x; cholesky_factor_cov[3, 2] L; }
transformed parameters { jacobian += 0; }
model {
  /* x ~ cauchy(0, 1); */
  profile("p") { for (v in {1, 2}) x ~ normal(v, 1) T[, 3]; }
  {4, 2} ~ poisson(exp(x));
  { } [x, 1]' ~ normal(L[2:, 1], L[:2][ , 1]');
  if (N < 0) reject("target += ", target()); ;
  g_lp(x);
  target += std_normal_lpdf(x |) + normal_lpdf(x | 0, 1);
}
"""


def test_all_of_stan_parses_with_nested_spans():
    translate(EVERYTHING)
    program = parse(EVERYTHING)
    nodes = list(walk(*program.blocks.values()))
    assert all(n.start <= c.start <= c.end <= n.end for n in nodes for c in children(n))
    tildes = [(program.line(n), n.distribution) for n in nodes if isinstance(n, Tilde)]
    assert tildes == [(5, "std_normal"), (18, "normal"), (19, "poisson"), (20, "normal")]
    assert list(program.declarations("transformed data")) == ["a", "b", "c", "d", "z"]


@pytest.mark.parametrize(
    ("text", "grouped"),
    [
        ("a - b - c * d", "((a - b) - (c * d))"),
        ("-a ^ b ^ -c", "(-(a ^ (b ^ (-c))))"),
        ("a * b \\ c", "(a * (b \\ c))"),
        ("-a * b'", "((-a) * ('b))"),
        ("a < b || c && d == e", "((a < b) || (c && (d == e)))"),
        ("a ? b : c ? d : e", "(a ? b ? (c ? d ? e))"),
    ],
)
def test_precedence(text, grouped):
    def show(node):
        if not isinstance(node, Operation):
            return text[node.start : node.end]
        prefix = node.operator * (len(node.operands) == 1)
        return f"({prefix}{f' {node.operator} '.join(map(show, node.operands))})"

    assert show(parse_expression(text)) == grouped


def test_edits_keep_lines_and_make_missing_blocks():
    program = parse("parameters { real x; }\nmodel { x ~\n normal(0, 1);\n print(x); }")
    changes = [edits.replace(program.statements("model")[0], ";")]
    changes += [edits.append(program, b, "real y;") for b in ("data", "generated quantities")]
    edited = parse(edits.apply(program.text, changes))
    assert list(edited.blocks) == ["data", "parameters", "model", "generated quantities"]
    assert edited.line(edited.statements("model")[1]) == 4


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, len(EVERYTHING)),
    st.integers(0, 30),
    st.text("{}()[];,.|<>~1e\"'/*é", max_size=4),
)
def test_damage_gives_our_error_or_a_tree(start, length, noise):
    with contextlib.suppress(InputError):
        text = EVERYTHING[:start] + noise + EVERYTHING[start + length :]
        assert all(block.end <= len(text) for block in parse(text).blocks.values())


def test_deep_nesting_is_our_error():
    with pytest.raises(InputError, match="too deeply"):
        parse_expression("(" * 5000 + "1" + ")" * 5000)
