import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import standfast as sf
from standfast.inference.cmdstan import executable_for

DATA = {"Sigma": np.eye(2), "N": 3, "y": [1, 2, 3], "L": 1, "log_sd": 0.3, "S": 1}
# x[1] and p are conjugate.
MEANS = [1.5, 1, np.exp(0.045), 5 / 39, 12 / 39, 22 / 39]


@pytest.fixture(scope="module")
def model(general):
    return general.variant(data=DATA)


@pytest.fixture(scope="module")
def run(model, tmp_path_factory):
    """Run a method of plain cmdstanpy, with CmdStan's old default of 6 figures."""

    def run(method="sample", data=None, **arguments):
        folder = tmp_path_factory.mktemp("my draws")
        values = json.loads(model.variant(data=data).data_json)
        quiet = {"show_progress": False} if method == "sample" else {}
        call = getattr(executable_for(model), method)
        return call(values, seed=3, output_dir=folder, sig_figs=6, **quiet, **arguments)

    return run


@pytest.fixture(scope="module")
def theirs(run):
    return run()


def edited(fit, folder, edit):
    paths = [folder / f"chain {index}.csv" for index in range(len(fit.csv_files))]
    for path, source in zip(paths, fit.csv_files, strict=True):
        path.write_text(edit(Path(source).read_text()), newline="")
    return paths


def uncommented(text):
    return re.sub(r"(?m)^#.*\n", "", text)


def test_rounded_draws_with_a_simplex_give_the_conjugate_posterior(model, theirs):
    fit = sf.from_draws(model, theirs.csv_files)
    assert fit.trusted
    assert fit.diagnostics["matched_by"] == "log density"
    summary = fit.summary()
    assert np.all(np.abs(summary["mean"] - MEANS) < 4 * summary["mcse"])
    assert summary["mean"].to_numpy()[3:] == pytest.approx(theirs.p.mean(0)[0], abs=1e-6)


def test_an_audit_of_draws_samples_nothing(model, theirs, monkeypatch):
    monkeypatch.setattr("standfast.inference.methods.fit", None)
    audit = sf.audit(model, "x[1]", draws=theirs)
    row = audit.prior.set_index("hyperparameter").loc["mu[1]"]
    assert audit.trusted
    assert abs(row["derivative"] - 0.25) < 4 * row["mcse"] + 0.005


def test_a_fit_that_outlived_its_files_gives_the_same_draws(model, run):
    fit = run(iter_sampling=100)
    expected, restored = sf.from_draws(model, fit.csv_files), pickle.loads(pickle.dumps(fit))
    for path in fit.csv_files:
        Path(path).unlink()
    assert np.array_equal(sf.from_draws(model, restored).sample.points, expected.sample.points)


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: uncommented(text).replace(",", "\t"),
        lambda text: re.sub(r"(?<=[ ;\n-])(\d+)\.", r"\1,", uncommented(text).replace(",", ";")),
        lambda text: "My draws,,\n\n" + uncommented(text).replace("\n", "\n,,\n"),
        lambda text: uncommented(text).upper(),
        lambda text: re.sub(r"p\.1\.(\d)", r'"p[1,\1]"', text),
    ],
    ids=["windows", "tabs", "decimal commas", "title and empty rows", "capitals", "brackets"],
)
def test_a_file_that_was_saved_again_gives_the_same_draws(model, theirs, tmp_path, edit):
    found = sf.from_draws(model, edited(theirs, tmp_path, edit))
    assert np.array_equal(found.sample.points, sf.from_draws(model, theirs).sample.points)


def test_one_table_of_all_chains_is_split(model, theirs, tmp_path):
    theirs.draws_pd().to_csv(tmp_path / "all.csv")
    found = sf.from_draws(model, tmp_path / "all.csv")
    assert found.sample.chains == 4
    assert np.array_equal(found.sample.points, sf.from_draws(model, theirs).sample.points)


@pytest.mark.parametrize("edit", [str, uncommented])
def test_warm_up_is_dropped(model, run, tmp_path, edit):
    fit = run(save_warmup=True, iter_warmup=201, iter_sampling=100, thin=2)
    found = sf.from_draws(model, edited(fit, tmp_path, edit))
    assert np.array_equal(found.sampler_stats["lp"], fit.draws()[:, :, 0].T)
    assert found.sampler_stats["lp"].shape == (4, 50)


@pytest.mark.parametrize("other", [{"y": [1, 2, 3.2]}, {"concentration": 2.5}, {"log_sd": 0.31}])
def test_draws_of_other_data_are_refused(model, theirs, other):
    with pytest.raises(sf.InputError, match=r"do not belong to general\.stan with this data"):
        sf.from_draws(model.variant(data=other), theirs.csv_files)


def test_without_a_log_density_the_gradients_tell(model, theirs, tmp_path):
    theirs.draws_pd().drop(columns="lp__").to_csv(path := tmp_path / "all.csv", index=False)
    assert sf.from_draws(model, path).diagnostics["matched_by"] == "gradients"
    with pytest.raises(sf.InputError, match="do not belong"):
        sf.from_draws(model.variant(data={"y": [1, 2, 4]}), path)


@pytest.mark.parametrize(
    ("other", "words"), [({"L": 2}, r"no column for w\[2\]"), ({"L": 0}, "do not belong")]
)
def test_draws_of_another_size_are_refused(model, theirs, other, words):
    with pytest.raises(sf.InputError, match=words):
        sf.from_draws(model.variant(data=other), theirs.csv_files)


def test_bad_files_are_refused_with_their_cause(model, theirs, run, tmp_path):
    first, text = theirs.csv_files[0], uncommented(Path(theirs.csv_files[1]).read_text())
    cut, short, empty = (tmp_path / name for name in ("cut.csv", "short.csv", "empty.csv"))
    cut.write_text(text[:-40])
    short.write_text("".join(text.splitlines(keepends=True)[:501]))
    empty.touch()
    (dirty := tmp_path / "dirty.csv").write_text(re.sub(r"\n[^,]*", "\n#REF!", text, count=1))
    for draws, words in [
        ([first, first], "same draws"),
        ([first, short], "1000, 500"),
        (cut, "Line 1001 .* stopped early"),
        (dirty, "Line 2 .* '#REF!' under lp__"),
        (empty, "no row of column names"),
        (tmp_path / "absent.csv", "Cannot read"),
        (run("optimize").csv_file, "optimiser"),
        (run("optimize"), "holds no draws"),
        (np.zeros(3), "must be CmdStan's CSV"),
    ]:
        with pytest.raises(sf.InputError, match=words):
            sf.from_draws(model, draws)


def test_draws_that_round_onto_a_bound_are_kept(model, run):
    data = {"counts": [0, 0, 50], "concentration": 0.1}
    fit = run(data=data, iter_sampling=200)
    assert (fit.p[:, 0, 2] == 1).any()
    found = sf.from_draws(model.variant(data=data), fit)
    assert found.summary("p")["mean"].to_numpy() == pytest.approx(fit.p.mean(0)[0], abs=1e-6)


def test_many_draws_that_round_onto_a_bound_are_not_trusted(tmp_path):
    code = "parameters { real<lower=0, upper=1> q; } model { q ~ beta(5, 0.2); }"
    draws = np.random.default_rng(0).beta(5, 0.2, 4000)
    np.savetxt(path := tmp_path / "q.csv", draws, "%.6g", header="q", comments="")
    assert "near many draws lie" in sf.from_draws(sf.Model.from_code(code), path).reasons[0]


def test_rounding_that_is_coarse_beside_the_posterior_is_not_trusted(model, run):
    data = {"mu": [0, 1e6]}
    fit = sf.from_draws(model.variant(data=data), run(data=data, inits={"x": [0, 1e6]}))
    assert any("x[2] are rounded too coarsely" in reason for reason in fit.reasons)


def test_approximate_draws_are_checked_as_approximations(general, model, run):
    data = {"Sigma": general.data["Sigma"], "N": 0, "y": []}
    advi = run("variational", data=data, require_converged=False)
    for draws in (advi, advi.csv_file):
        fit = sf.from_draws(model.variant(data=data), draws)
        assert (len(fit.sample), fit.diagnostics["source"]) == (1000, "advi")
        assert not fit.trusted
    for method, source in [("pathfinder", "pathfinder"), ("laplace_sample", "laplace")]:
        found = sf.from_draws(model, run(method).csv_file).diagnostics
        assert (found["source"], found["matched_by"]) == (source, "log density")
