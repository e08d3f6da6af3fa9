from itertools import combinations
from types import SimpleNamespace

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from standfast.errors import InputError
from standfast.report import blocks, contents
from standfast.report.figures import save_figures
from standfast.report.plots.methods import plot_means, plot_sds
from standfast.report.plots.posterior import panels, plot_posterior
from standfast.report.plots.prior import plot_sensitivity, plot_shifts
from standfast.report.plots.theme import WIDTH, themed


@pytest.fixture
def ax():
    return Figure().subplots()


def names(ticks):
    return [tick.get_text() for tick in ticks]


def test_intervals(made, ax):
    assert plot_posterior(SimpleNamespace(result=made.audit()), of="mu", ax=ax) is ax
    assert names(ax.get_yticklabels()) == ["mu"]
    assert ax.collections[0].get_segments()[0][:, 0] == pytest.approx([0.588, 9.212])


def test_shifts_are_ranked_by_size(made, ax):
    assert plot_shifts(made.audit(), "tau", ax=ax) is ax
    bars = sorted(ax.containers[0].patches + ax.containers[1].patches, key=lambda bar: bar.get_y())
    assert [bar.get_width() for bar in bars] == [-0.6, 0.02]
    assert names(ax.get_yticklabels())[0] == "tau ~ cauchy: sigma (line 5)"


def test_quantities_against_hyperparameters(made, ax):
    assert plot_sensitivity(made.audit(), ax=ax) is ax
    assert names(ax.get_xticklabels()) == ["tau", "mu"]
    assert ax.collections[0].get_array().tolist() == [[-0.6, -0.01], [0.02, 0.2]]


@pytest.mark.parametrize(("plot", "values"), [(plot_means, [0.05, -0.3]), (plot_sds, [1.05, 0.31])])
def test_methods_against_nuts(made, ax, plot, values):
    assert plot(made.comparison(), of="mu", ax=ax) is ax
    assert names(ax.get_yticklabels()) == ["LRVB", "ADVI"]
    assert [dots.get_offsets()[0, 0] for dots in ax.collections] == pytest.approx(values)


def test_an_unknown_name_is_refused(made, ax):
    with pytest.raises(InputError, match="nothing on sigma"):
        plot_posterior(made.audit(), of=["mu", "sigma"], ax=ax)
    with pytest.raises(InputError, match="no prior sensitivity of sigma"):
        plot_shifts(made.audit(), "sigma", ax=ax)


def test_the_users_settings_are_left_alone_and_do_not_reach_a_report(made, tmp_path):
    from matplotlib import pyplot

    save_figures(made.audit(), tmp_path / "plain", ".svg")
    with mpl.rc_context({"font.size": 30, "savefig.facecolor": "black", "backend": "agg"}):
        before, figures = dict(mpl.rcParams), pyplot.get_fignums()
        random = np.random.get_state()[1].copy()  # noqa: NPY002
        files = save_figures(made.audit(), tmp_path / "styled", ".svg")
        pyplot.close(plot_means(made.comparison()).figure)
        assert (dict(mpl.rcParams), pyplot.get_fignums()) == (before, figures)
        assert (np.random.get_state()[1] == random).all()  # noqa: NPY002
    assert [file.stem for file in files] == ["posterior", "shifts", "sensitivity", "weights"]
    assert all(file.read_bytes() == (tmp_path / "plain" / file.name).read_bytes() for file in files)


def test_quantities_of_different_sizes_get_their_own_axes(made):
    rows = [made.estimate("a", 1, 1), made.estimate("b", 2, 1), made.estimate("c", 5000, 10)]
    assert [len(group) for group in panels({"posterior": rows})] == [2, 1]


def test_a_thousand_parameters_give_labels_that_do_not_touch(made):
    result = made.large()
    assert sum(map(len, panels(result))) == 1001
    for block in contents.blocks(result, "full"):
        if isinstance(block, blocks.Figure):
            assert block.height < 8
            with themed():
                figure = Figure(figsize=(WIDTH, block.height), layout="constrained")
                block.draw(figure)
                FigureCanvasAgg(figure).draw()
            for ax in figure.axes:
                boxes = [text.get_window_extent() for text in [*ax.get_yticklabels(), *ax.texts]]
                assert not any(a.overlaps(b) for a, b in combinations(boxes, 2)), block.name
