"""Properties of the two copies, on generated programs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import standfast as sf
from standfast.model.exponents import find_components
from standfast.model.hyperparameters import find_hyperparameters
from standfast.model.parser import parse
from standfast.model.rewrite import Movable, RewriteError, check_copy, padded
from standfast.model.scoring import scoring_copy
from standfast.model.tokens import scan

SEEDED = settings(max_examples=30, derandomize=True, deadline=None, database=None)
DATA = {"y": [0.3, -1.2, 2.0], "d": 1.5, "e": [1.0, 2.0, 3.0]}
LOCATIONS = st.sampled_from(["0", "-1", "1e-1", "d", "-d", "t", "e[2]", "log(2)", "first"])
SCALES = st.sampled_from(["1", "2.5", "5 / 2", "d", "2 * d", "t", "e[3]", "3 * exp(first)"])
FORMS = st.sampled_from(
    [
        "{x} ~ {f}({a});",
        "target += {f}_lpdf({x} | {a});",
        "lprior += {f}_lpdf({x} | {a});",
        "target += 0.5 * {f}_lupdf({x} | {a}) - square(first);",
        'if (d > 0) {x} ~ {f}({a}); else reject("{x} ~ none();");',
        "for (i in 1:2) {{ {x} ~ {f}({a}); y[i] ~ normal(first, 1); }}",
    ]
)


@st.composite
def programs(draw, bounds=("", "<lower=0>", "<lower=-9, upper=9>", "<upper=t>", "<multiplier=d>")):
    declarations, statements = [], []
    for name in draw(st.sampled_from([["p"], ["p", "q"], ["p", "q", "r"]])):
        shape = draw(st.sampled_from(["real{}", "vector{}[3]", "array[9] real{}"]))
        declarations.append(f"{shape.format(draw(st.sampled_from(bounds)))} {name};")
        family = draw(st.sampled_from(["normal", "cauchy", "logistic", "student_t"]))
        arguments = ["4"] * (family == "student_t") + [draw(LOCATIONS), draw(SCALES)]
        statements.append(draw(FORMS).format(x=name, f=family, a=", ".join(arguments)))
    return f"""data {{ vector[3] y; real d; vector[3] e; }}
    transformed data {{ real t = d + e[1]; }}
    parameters {{ real first; {" ".join(declarations)} }}
    model {{ real lprior = 0; {" ".join(statements)} y ~ normal(first, 2); target += lprior; }}"""


def scored(code, data=DATA):
    model = sf.Model.from_code(code, data)
    subjects = [*find_hyperparameters(model)[0], *find_components(parse(model.code))[0]]
    directions = [subject.direction for subject in subjects]
    points = np.random.default_rng(1).normal(size=(4, model.size))
    scoring = scoring_copy(model, directions, points, 4, False)
    gradients = scoring.copy.gradient(padded(points, scoring.copy))[1]
    assert gradients[:, : model.size] == pytest.approx(model.gradient(points)[1])
    scores = scoring.scores(points)[:, model.size :] @ scoring.slots.matrix(directions).T
    return Movable(model, directions, points), scores


@SEEDED
@given(programs(bounds=("", "<lower=0>")))
def test_scores_are_the_slopes_of_the_moved_program(code):
    movable, scores = scored(code)
    for direction, score in zip(movable.directions, scores.T, strict=True):
        up, down = (movable.at(direction, h).log_density(movable.points) for h in (1e-5, -1e-5))
        assert np.diff((up - down) / 2e-5) == pytest.approx(np.diff(score), abs=1e-5, rel=1e-5)


@SEEDED
@given(programs(), st.sampled_from([" ", "\r\n", " /* p ~ normal(0, 1); é */ ", " // d = 2; }\n"]))
def test_reformatting_and_renaming_change_nothing(code, gap):
    names = {"p": "normal_", "d": "sigma", "first": "T0", "lprior": "total", "t": "mu", "e": "E"}
    other = gap.join(names.get(token.text, token.text) for token in scan(code))
    other = other.replace(f"transformed{gap}", "transformed ")
    renamed = {names.get(name, name): value for name, value in DATA.items()}
    assert scored(other, renamed)[1] == pytest.approx(scored(code)[1])


@pytest.mark.parametrize(
    ("old", "new", "words"), [("0, 1", "0, 1.001", "gradient"), ("2 * x", "3 * x", "constrained")]
)
def test_the_check_catches_a_wrong_copy(old, new, words):
    code = """parameters { real x; } transformed parameters { real w = 2 * x; }
    model { x ~ normal(0, 1); }"""
    model = sf.Model.from_code(code)
    with pytest.raises(RewriteError, match=words):
        check_copy(model, model.variant(code.replace(old, new)), np.array([[0.3], [-1.0]]))
