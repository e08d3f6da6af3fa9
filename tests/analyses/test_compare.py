import json
import subprocess
import sys

import pytest

import standfast as sf


def command(*words):
    words = [sys.executable, "-m", "standfast", *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True)


def test_every_method_stands_beside_nuts(general):
    comparison = sf.compare(general)
    table = comparison.methods.set_index("method")
    assert list(table.index) == ["nuts", "lrvb", "advi", "fullrank", "laplace", "pathfinder"]
    assert list(table.index[~table["trusted"]]) == ["advi"]
    assert table.loc["advi", "sd_ratio"] == pytest.approx(0.31, abs=0.04)
    assert table.loc["laplace", "sd_ratio"] == pytest.approx(1, abs=0.1)
    assert table["mean_error"].abs().max() < 0.12
    assert (table["seconds"] > 0).all()
    assert len(comparison.posterior) == 12


def test_a_failure_leaves_the_others_standing(general):
    # Steps this long send the log sds to infinity.
    comparison = sf.compare(general, methods=["advi", "laplace"], settings={"advi": {"eta": 1e6}})
    nuts, advi, laplace = comparison.result["methods"]
    assert nuts["trusted"] and laplace["trusted"] and not advi["trusted"]
    assert "last words" in advi["reasons"][0]
    assert "stan::variational" in repr(comparison)
    assert advi["posterior"][0]["mean"] is None


def test_without_cmdstan_lrvb_still_answers(general, monkeypatch):
    tries = []

    def missing():
        tries.append(1)
        raise sf.ToolchainError("CmdStan was not found.")

    monkeypatch.setattr("standfast.toolchain.cmdstan.find_cmdstan", missing)
    table = sf.compare(general).methods.set_index("method")
    assert list(table.index[table["trusted"]]) == ["lrvb"]
    assert table.loc["laplace", "reasons"] == ["CmdStan was not found."]
    assert len(tries) == 1
    with pytest.raises(sf.ToolchainError):
        sf.compare(general, methods="advi")


@pytest.mark.parametrize(
    "arguments",
    [
        {"methods": ["vb"]},
        {"settings": {"iter": 5}},
        {"settings": {"advi": {"itr": 5}}},
        {"methods": "lrvb", "settings": {"advi": {"iter": 5}}},
    ],
)
def test_a_bad_request_is_refused_before_any_fit(general, arguments, monkeypatch):
    monkeypatch.setattr("standfast.inference.methods.fit", None)
    with pytest.raises(sf.InputError):
        sf.compare(general, **arguments)


def test_the_command_takes_each_methods_settings_and_leaves_the_folder_alone(general, tmp_path):
    (folder := tmp_path / "my models").mkdir()
    (folder / "a b.stan").write_text(general.code)
    (folder / "a b.json").write_text(general.data_json)
    folder.chmod(0o555)
    inputs = folder / "a b.stan", folder / "a b.json"
    done = command("compare", *inputs, "--method", "advi", "--set", "advi.draws=77", "--json", "-")
    assert done.returncode == 0, done.stderr
    nuts, advi = json.loads(done.stdout)["methods"]
    assert (nuts["method"], advi["diagnostics"]["draws"]) == ("nuts", 77)
    assert sorted(folder.iterdir()) == sorted(inputs)
    refused = command("compare", *inputs, "--set", "draws=77")
    assert refused.returncode == 2
    assert "advi.draws=77" in refused.stderr


def test_a_setting_that_is_an_argument_of_fit_is_refused(general):
    with pytest.raises(sf.InputError, match='"seed" is not a setting'):
        sf.compare(general, methods="auto", settings={"auto": {"seed": 2}})
