from dataclasses import replace

import arviz_plots
import arviz_stats
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import standfast as sf
from standfast.inference.sample import Sample

matplotlib.use("Agg")


@pytest.mark.parametrize(
    "method", ["auto", "lrvb", "nuts", "advi", "fullrank", "laplace", "pathfinder"]
)
def test_arviz_summarises_every_method_as_we_do(general, method):
    fit = sf.fit(general, method)
    theirs = arviz_stats.summary(fit.to_arviz(), var_names="x", round_to=4)
    assert list(theirs.index) == ["x[1]", "x[2]"]
    for column in ("mean", "sd"):
        ours = fit.summary()[column].to_numpy()
        assert theirs[column].to_numpy(float) == pytest.approx(ours, abs=0.07)


def test_weights_are_resampled_and_lower_the_effective_size(general):
    points = np.random.default_rng(1).normal(size=(8000, 2))
    tilted = Sample.independent(points, np.exp(points[:, 0]))
    tree = replace(sf.fit(general, "laplace"), sample=tilted).to_arviz()
    assert float(tree.posterior["x"].sel(x_dim_1=1).mean()) == pytest.approx(1, abs=0.08)
    ess = float(arviz_stats.ess(tree, var_names="x")["x"].sel(x_dim_1=2))
    assert ess == pytest.approx(tilted.ess, rel=0.4)


def test_dimensions_are_stans(general):
    posterior = sf.fit(general.variant(data={"S": 2}), "laplace").to_arviz().posterior
    assert posterior["p"].shape[2:] == (2, 3)
    assert np.allclose(posterior["p"].sum("p_dim_2"), 1)
    x, squares = posterior["x"], posterior["squares"]
    assert np.allclose(squares.sel(squares_dim_1=1, squares_dim_2=2), x.prod("x_dim_1"))


def test_the_log_likelihood_needs_no_log_lik():
    y = np.array([0.5, 1.0, -2.0])
    code = "data { vector[3] y; } parameters { real x; } model { y ~ normal(x, 1); }"
    tree = sf.fit(sf.Model.from_code(code, {"y": y})).to_arviz(log_likelihood=True)
    mean = tree.posterior["x"].to_numpy()[..., None]
    assert np.allclose(tree.log_likelihood["y"], stats.norm.logpdf(y, mean))


@pytest.mark.parametrize(
    ("method", "plots"), [("nuts", ["trace", "pair", "energy"]), ("advi", ["trace", "pair"])]
)
def test_arviz_plots_it(general, method, plots):
    tree = sf.fit(general, method).to_arviz()
    for plot in plots:
        names = {} if plot == "energy" else {"var_names": ["x"]}
        drawn = getattr(arviz_plots, f"plot_{plot}")(tree, backend="matplotlib", **names)
        assert any(axes.has_data() for axes in drawn.viz["figure"].item().axes)
    plt.close("all")


def test_a_fit_without_draws_says_why(general):
    with pytest.raises(sf.FitError, match="not positive definite"):
        sf.fit(general.variant(data={"flat": 1}), "laplace").to_arviz()
