import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import standfast as sf
from standfast.model import data as data_module
from standfast.model import stanli_engine
from standfast.model.quantities import select

PROGRAM = """data {
  int<lower=0> N;
  vector[N] y;
  matrix[N, 2] X;
  array[N] int<lower=0, upper=1> k;
  real<lower=0> sigma;
}
parameters { vector[2] b; real<lower=0> s; }
transformed parameters { matrix[2, 2] m = b * b'; }
model { y ~ normal(X * b, sigma * s); }
generated quantities { real r = normal_rng(b[1], 1); }
"""
DATA = {"N": 3, "y": [1, 2, 4], "X": [[1, 0], [1, 1], [1, 3]], "k": [0, 1, 1], "sigma": 2}
POINT = np.array([[0.5, 1.0, 0.0]])


def model(**changes):
    return sf.Model.from_code(PROGRAM, DATA | changes)


def test_density_gradient_and_outputs():
    value, gradient = model().gradient(POINT)
    assert value[0] == pytest.approx(-3 * np.log(2) - 0.75 / 8)
    np.testing.assert_allclose(gradient, [[1.5 / 4, 2 / 4, -3 + 0.75 / 4 + 1]])
    np.testing.assert_allclose(
        model().constrain(POINT, True)[0, :7], [0.5, 1, 1, 0.25, 0.5, 0.5, 1]
    )
    np.testing.assert_allclose(model().unconstrain(np.array([[0.5, 1, 1]])), POINT)


@pytest.mark.parametrize(
    "changes",
    [
        {"N": 3.0, "k": [0.0, 1.0, 1.0]},
        {"N": np.int8(3), "k": np.array([False, True, True]), "sigma": np.float32(2)},
        {"y": pd.Series([1, 2, 4], index=[9, 3, 5], dtype="Int64"), "X": pd.DataFrame(DATA["X"])},
        {"X": np.asfortranarray(DATA["X"]), "k": pd.Categorical([0, 1, 1]), "y": (1, 2, 4)},
        {"N": [3], "sigma": np.array([2.0])},
        {"unused": "words", "other": {"a": None}},
    ],
)
def test_data_as_people_hold_it(changes):
    assert model(**changes).log_density(POINT) == model().log_density(POINT)


def test_empty_arrays_and_numbers_that_json_lacks(tmp_path):
    assert model(N=0, y=[], X=[], k=[]).log_density(POINT) == 0
    (tmp_path / "d.json").write_text('{"x": ["NaN", "Inf", "-inf", NaN, 1], "one": 7}')
    found = sf.Model.from_code(
        """data { vector[5] x; vector[1] one; } parameters { real m; } generated quantities {
        int n = is_nan(x[1]) + is_nan(x[4]) + is_inf(x[2]) + (x[3] < -1e300); real o = one[1]; }""",
        tmp_path / "d.json",
    )
    assert found.constrain(np.zeros((1, 1)), True).tolist() == [[0, 4, 7]]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"y": [1, 2]}, ['"y"', "[2]", "[3]", "line 3", "vector[N]"]),
        ({"y": [[1], [2], [4]]}, ['"y"', "[3, 1]", "1 dimension"]),
        ({"X": [[1, 1, 1], [0, 1, 3]]}, ['"X"', "[2, 3]", "[3, 2]", "transposed"]),
        ({"X": [1, 1, 1, 0, 1, 3]}, ['"X"', "2 dimensions"]),
        ({"X": [[1, 0], [1], [1, 3]]}, ['"X"', "different lengths"]),
        ({"k": [0, 0.5, 1]}, ['"k"', "0.5 at [2]"]),
        ({"k": [0, 2, 1]}, ['"k"', "is 2", "upper=1"]),
        ({"y": [1, None, 4]}, ['"y"', "missing value at [2]"]),
        ({"y": pd.array([1, None, 4], dtype="object")}, ["missing value at [2]"]),
        ({"y": pd.Series([1, None, 4], dtype="Float64")}, ["missing value at [2]"]),
        ({"k": pd.Series([1, None, 0], dtype="Int64")}, ["missing value at [2]"]),
        ({"X": np.array([1j, 2, 3])}, ['"X"', "complex numbers"]),
        ({"y": [1, "two", 4]}, ["'two' at [2]"]),
        ({"sigma": -1}, ['"sigma"', "-1", "line 6"]),
        ({"sigma": [1, 2]}, ['"sigma"', "a single number"]),
    ],
)
def test_a_mismatch_names_the_variable_and_both_sides(changes, words):
    with pytest.raises(sf.InputError) as error:
        model(**changes)
    assert all(word in str(error.value) for word in words), error.value


def test_sizes_that_are_expressions_are_checked_too():
    code = "data { array[2] int n; array[sum(n)] vector[n[1] + 1] x; } parameters { real m; }"
    assert sf.Model.from_code(code, {"n": [1, 2], "x": np.ones((3, 2))}).data["x"].shape == (3, 2)
    with pytest.raises(sf.InputError, match="transposed"):
        sf.Model.from_code(code, {"n": [1, 2], "x": np.ones((2, 3))})


def test_a_missing_variable_points_to_its_other_spelling():
    with pytest.raises(sf.InputError, match=r'(?s)no variable "sigma".*line 6.*It has "Sigma"'):
        sf.Model.from_code(PROGRAM, {name.replace("si", "Si"): v for name, v in DATA.items()})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("N <- 3\ny <- c(1, 2, 4)\n", "write_stan_json"),
        ('{"N": 3,\n "y": [1, 2,', "line 2"),
        ("[1, 2]", "one JSON object"),
        ('{"N": 3, "N": 4}', '"N" twice'),
    ],
)
def test_a_file_that_is_not_stan_json(tmp_path, text, words):
    (tmp_path / "data").write_text(text)
    with pytest.raises(sf.InputError, match=words):
        sf.Model.from_code(PROGRAM, tmp_path / "data")


def test_input_past_a_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(data_module, "MAX_DATA_BYTES", 10)
    (tmp_path / "d.json").write_text(json.dumps(DATA))
    with pytest.raises(sf.InputError, match="The limit is"):
        sf.Model.from_code(PROGRAM, tmp_path / "d.json")
    with pytest.raises(sf.InputError, match="100,001 parameters"):
        sf.Model.from_code("parameters { vector[100001] x; }")
    with pytest.raises(sf.InputError, match="limit"):
        sf.Model.from_code("parameters { real x; }" + " " * 2_000_000)


def test_files_as_editors_save_them(tmp_path):
    folder = tmp_path / "my models"
    (folder / "parts").mkdir(parents=True)
    (folder / "parts" / "rest.stan").write_text(PROGRAM[PROGRAM.index("model") :])
    text = "// größe: #include nothing.stan\n" + PROGRAM[: PROGRAM.index("model")]
    (folder / "a b.stan").write_text(
        text + "#include parts/rest.stan\n", "utf-8-sig", newline="\r\n"
    )
    (folder / "d.json").write_text(json.dumps(DATA, indent=1), "utf-8-sig", newline="\r\n")
    found = sf.Model(folder / "a b.stan", folder / "d.json")
    assert found.log_density(POINT) == model().log_density(POINT)

    (folder / "parts" / "rest.stan").write_text("model {\n  y ~ nrmal(0, 1);\n}")
    with pytest.raises(sf.InputError, match=r"parts/rest\.stan has a semantic error on line 2"):
        sf.Model(folder / "a b.stan", folder / "d.json")
    (folder / "parts" / "rest.stan").write_text('#include "a b.stan"')
    with pytest.raises(sf.InputError, match="includes it in turn"):
        sf.Model(folder / "a b.stan", folder / "d.json")


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("real y[3];", "array[N] real y"),
        ("real y; y <- 1;", "Assign with ="),
        ("# a comment\n", "with //"),
        ("increment_log_prob(x);", "target +="),
        ("target += normal_log(x, 0, 1);", "f_lpdf(y | ...)"),
        ("target += fabs(x);", "Write abs"),
    ],
)
def test_removed_syntax_gets_its_update(statement, advice):
    with pytest.raises(sf.InputError) as error:
        sf.Model.from_code(f"parameters {{ real x; }}\nmodel {{ {statement} }}")
    assert advice in str(error.value)
    assert "line 2" in str(error.value)


def test_print_is_silent_and_reject_rejects(capfd):
    found = sf.Model.from_code(
        'parameters { real x; } model { print("x ~ normal(0, 9);"); if (x > 1) reject("no"); }'
    )
    assert found.log_density(np.array([[0.0], [2.0]])).tolist() == [0, -np.inf]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("of", "labels", "values"),
    [
        (None, ["b[1]", "b[2]", "s"], [0.5, 1, 1]),
        (["b[ 2 ]", "b"], ["b[2]", "b[1]"], [1, 0.5]),
        ("m[2]", ["m[2,1]", "m[2,2]"], [0.5, 1]),
        ("m[:, 1]", ["m[1,1]", "m[2,1]"], [0.25, 0.5]),
        (["b[1] - b[2]", "b[1] < sigma"], ["b[1] - b[2]", "b[1] < sigma"], [-0.5, 1]),
        ("2 * b", ["(2 * b)[1]", "(2 * b)[2]"], [1, 2]),
        ("r - r + s", ["r - r + s"], [1]),
    ],
)
def test_quantities(of, labels, values):
    quantities = select(found := model(), of)
    assert list(quantities.labels) == labels
    assert quantities.evaluate(found, POINT).tolist() == [values]


@pytest.mark.parametrize(
    ("of", "words"),
    [
        ("B", 'Did you mean "b"'),
        ("b[3]", "b[1] to b[2]"),
        ("b[0]", "b[1] to b[2]"),
        ("s[1]", "single number"),
        ("sigma", "no parameter"),
        ("b[1] +", "neither"),
        ("s; } x", "neither"),
        ("nope(s)", "cannot compute"),
    ],
)
def test_an_unknown_quantity(of, words):
    with pytest.raises(sf.InputError) as error:
        select(model(), of)
    assert words in str(error.value)


ODE = """functions { vector f(real t, vector y, real k) { return -k * y; } }
parameters { real<lower=0> k; }
model { k ~ gamma(20, 20); 0.4 ~ normal(ode_bdf(f, [1]', 0, {1.0}, k)[1, 1], 0.05); }"""


def test_an_ode_gives_the_same_numbers_on_any_thread_and_any_cores(monkeypatch):
    points = np.linspace(-1, 1, 200)[:, None]
    alone = sf.Model.from_code(ODE).gradient(points)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(lambda: sf.Model.from_code(ODE).gradient(points)).result()
        assert pool.submit(lambda: sf.fit(sf.Model.from_code(ODE))).result().trusted
    monkeypatch.setattr(stanli_engine, "THREAD_SECONDS", 0)
    monkeypatch.setattr(stanli_engine, "LOADS_BEFORE_THREADS", 0)
    monkeypatch.setattr(stanli_engine, "cores", lambda: 3)
    np.testing.assert_array_equal(alone[1], other[1])
    np.testing.assert_array_equal(alone[1], sf.Model.from_code(ODE).gradient(points)[1])


def test_a_tuple_with_a_member_too_many_is_refused():
    with pytest.raises(sf.InputError, match="keys 1, 2"):
        sf.Model.from_code("data { tuple(int, real) t; }", {"t": (1, 2.0, 3.0)})


def test_a_variant_refuses_undeclared_data_and_has_its_own_hashes(tmp_path):
    (tmp_path / "m.stan").write_text(PROGRAM)
    (tmp_path / "d.json").write_text(json.dumps(DATA))
    first = sf.Model(tmp_path / "m.stan", tmp_path / "d.json")
    with pytest.raises(sf.InputError, match='no data "Sigma"'):
        first.variant(data={"Sigma": 3})
    assert first.variant(data={"sigma": 3}).hashes == {
        "m.stan": first.hashes["m.stan"],
        "data": model(sigma=3).hashes["data"],
    }
    assert first.variant(PROGRAM + " ").hashes["m.stan"] != first.hashes["m.stan"]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_fit_can_be_copied_and_pickled(duplicate):
    code = "parameters { real m; } model { m ~ normal(1, 2); }"
    fit = sf.fit(sf.Model.from_code(code), of="3 * m")
    other = duplicate(fit)
    assert other.model.engine.native._m != fit.model.engine.native._m
    assert other.summary().loc["3 * m", ["mean", "sd"]].tolist() == pytest.approx([3, 6])


def test_a_generated_quantity_that_throws_spoils_no_parameter():
    found = sf.Model.from_code(
        """parameters { real m; } transformed parameters { real t = 2 * m; }
        generated quantities { real g = normal_rng(0, m); }"""
    ).constrain(np.array([[-1.0], [3.0]]), derived=True)
    assert found[:, :2].tolist() == [[-1, -2], [3, 6]]
    assert np.isnan(found[:, 2]).tolist() == [True, False]


def test_a_summary_says_when_its_quantities_fail_their_check():
    fit = sf.fit(sf.Model.from_code("parameters { real m; } model { m ~ normal(1, 2); }"))
    assert fit.summary(pd.Index(["m", "2 * m"])).attrs == {"trusted": True, "reasons": []}
    with pytest.warns(UserWarning, match="not trusted.*log"):
        assert not fit.summary("log(m)").attrs["trusted"]


def test_a_solver_is_known_by_its_call_and_not_by_a_name():
    program = """functions { vector f(real t, vector y) { return -y; } }
    parameters { real ode_start; } // ode_bdf(f)
    model { %s ~ std_normal(); }"""
    assert not sf.Model.from_code(program % "ode_start").calls_solver
    assert sf.Model.from_code(program % "ode_rk45(f, [ode_start]', 0, {1.0})[1]").calls_solver
