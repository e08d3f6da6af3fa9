import io
import subprocess
import sys

import pytest

from standfast.model.auxiliary import auxiliary_parameters
from standfast.report import terminal
from standfast.report.saved import to_json
from standfast.report.sections import program


def words(result):
    return " ".join(terminal.text(result).split())


def test_it_leads_with_the_result_the_verdict_and_the_prior(made):
    result = made.audit()
    result["run"]["options"]["of"] = ["mu", "tau"]
    assert words(result).startswith(
        "mu has mean 4.9 and sd 2.2. Its 95% interval, 0.6 to 9.2, lies above 0. "
        "Trusted. Importance sampling passed the checks, in 0.04 s. "
        "The prior that moves it most is mu ~ normal: sigma (line 4): going from 5 to 10 would "
        "raise its mean by 0.44 (0.2 sd), to first order."
    )


def test_without_a_choice_it_leads_with_the_most_sensitive_quantity(made):
    text = words(made.audit())
    assert text.startswith("tau, the most sensitive of 2 quantities, has mean 3.0")
    assert "(line 5): going from 2.5 to 5 would lower its mean by 1.2 (0.6 sd)" in text


@pytest.mark.parametrize(
    ("threshold", "side"), [(-1, "lies above"), (3, "includes"), (7, "lies below")]
)
def test_the_side_of_the_threshold(made, threshold, side):
    result = made.audit()
    result["run"]["options"]["threshold"] = threshold
    assert f"-0.9 to 6.9, {side} {threshold}." in words(result)


@pytest.mark.parametrize("width", [80, 100])
def test_a_thousand_parameters_fit_the_smallest_screen(made, width):
    result = made.large()
    result["skipped"] = [{"line": line, "reason": f"Cause {line}."} for line in range(1, 50)]
    lines = terminal.text(result, width, 24).splitlines()
    assert len(lines) < 24
    assert max(map(len, lines)) <= width
    assert any(line.startswith("tau ") for line in lines)
    assert "lines 1, 2, 3 and 46 more" in " ".join(lines)


@pytest.mark.parametrize("width", [60, 80])
def test_long_names_give_way_and_numbers_stay_whole(made, width):
    result = made.audit(posterior=[made.estimate("x" * 300 + "[7]", 1234.5, 2.0)], prior=[])
    lines = terminal.text(result, width).splitlines()
    assert max(map(len, lines)) <= width
    assert any("1,234.5  2.0  1,230.6  1,234.5  1,238.4  0.04" in line for line in lines)


def test_a_screen_that_is_too_narrow_cuts_no_number(made):
    row = made.estimate("b", 3.0000001e12, 1000.0)
    result = made.audit(posterior=[row], prior=[made.shift(row, "m", 1, 1.0, 3e12) | {"step": 1e3}])
    assert (
        "3.0000001e12  1,000  3.000000098e12  3.0000001e12  3.000000102e12    20"
        in terminal.text(result, 40)
    )
    assert "from 3e12 to 3.000000001e12" in words(result)


def test_users_text_is_neither_markup_nor_an_escape(made, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    name = "[bold]:smile:[/x]\x1b]0;t\x07"
    rows = [made.estimate(name, 1.0, 1.0)]
    terminal.show(made.audit(posterior=rows, prior=[], trusted=False, reasons=["\x1b[2J\u202e."]))
    shown = capsys.readouterr().out
    assert "\x1b[36m" in shown
    assert shown.count(r"[bold]:smile:[/x]\x1b]0;t\x07") == 2
    assert r"\x1b[2J\u202e." in shown
    assert not any(code in shown for code in ("\x1b]", "\x1b[2J", "\x07", "\u202e"))


def test_an_ascii_terminal_gets_no_error(made, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("LINES", "32")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    terminal.show(made.large())
    assert b"and 989 more" in sys.stdout.buffer.getvalue()


@pytest.mark.parametrize("nothing", [None, float("nan")])
def test_a_quantity_without_a_mean_keeps_its_quantiles(made, nothing):
    row = made.estimate("a / b", 0.5, 6.0) | dict.fromkeys(["mean", "sd", "mcse"], nothing)
    text = words(made.audit(posterior=[row], prior=[], diagnostics={"notes": ["Heavy tails."]}))
    assert text.startswith(
        "a / b has no mean, and a median of 0.5. Its 95% interval, -11.3 to 12.3"
    )
    assert "Heavy tails." in text
    assert "nan" not in text


@pytest.mark.parametrize("rows", [0, 2])
def test_no_posterior_gives_the_reasons_alone(made, rows):
    empty = [dict.fromkeys(made.estimate("", 0, 1)) | {"quantity": "mu"}] * rows
    result = made.audit(posterior=empty, prior=[], trusted=False, reasons=["It is improper."])
    assert words(result) == "NOT TRUSTED. There are no numbers to report: - It is improper."


def test_a_robust_quantity_does_not_hide_a_sensitive_one(made):
    result = made.audit()
    result["prior"][0]["shift"] = 0.03
    result["run"]["options"]["of"] = ["mu", "tau"]
    assert "mu much, but tau ~ cauchy: sigma (line 5) moves tau by 0.60 sd." in words(result)
    result["prior"][3]["shift"] = 0.05
    assert "No prior matters much. At most, tau ~ cauchy: sigma" in words(result)


def test_a_named_hyperparameter_in_an_included_file_is_quoted_and_marked(made):
    result = made.audit()
    result["prior"][3] |= {"hyperparameter": "s", "line": 2, "file": "priors.stan"}
    result["run"] |= {
        "program": "model {\n\n// Priors\ntau ~ cauchy(0, s); // wide\n\n}",
        "places": [
            ["model.stan", 1],
            ["model.stan", 2],
            ["priors.stan", 1],
            ["priors.stan", 2],
            ["model.stan", 2],
            ["model.stan", 3],
        ],
    }
    assert "most is s in tau ~ cauchy(0, s) (line 2 of priors.stan): going" in words(result)
    *_, listing = program.full(result)
    lines = list(zip(listing.numbers, listing.text.split("\n"), strict=True))
    assert [lines[mark - 1] for mark in listing.marks] == [(2, "tau ~ cauchy(0, s); // wide")]
    assert (0, "// from priors.stan") in lines
    assert lines[-1] == (3, "}")


def test_refits_and_noisy_shifts_are_shown(made):
    result = made.audit()
    result["prior"][0]["reliable"] = False
    result["diagnostics"]["check"] = [{"confirmed": True}, {"confirmed": False}]
    assert "+0.20? sd" in words(result)
    assert "Refits confirm 1 of the 2 largest derivatives." in words(result)


def test_no_hyperparameters(made):
    assert "No hyperparameter was found" in words(made.audit(prior=[]))


def test_an_event_has_a_probability(made):
    row = made.estimate("mu > 0", 0.987, 0.1) | {"lower": 1.0, "median": 1.0, "upper": 1.0}
    assert words(made.audit(posterior=[row], prior=[])).startswith("mu > 0 has probability 0.987")


def test_a_prior_that_sets_only_the_width_is_named(made):
    row = made.estimate("mu", 0.0, 2.0)
    prior = [made.shift(row, "scale", 1, 0.0, value=2.0) | {"sd_derivative": 0.9}]
    text = words(made.audit(posterior=[row], prior=prior))
    assert "Its sd depends on scale (line 1): going from 2 to 4 would raise it by 90%" in text


def test_a_comparison(made):
    text = words(made.comparison())
    assert text.startswith("LRVB agrees with NUTS")
    assert "ADVI NOT TRUSTED 0.04 s 0.30 sd 31% 4.30 (0.62)" in text
    assert "Pathfinder: CmdStan said: no path succeeded." in text


def test_a_comparison_with_a_doubtful_or_no_reference(made):
    result = made.comparison()
    result["methods"][0] |= {"trusted": False, "reasons": ["It diverged."]}
    assert words(result).startswith("NOT TRUSTED. NUTS failed its own checks")
    del result["methods"][0]
    assert words(result).startswith("No reference.")
    assert "agrees" not in words(result)


def test_a_method_that_lacks_a_moment_is_not_said_to_agree(made):
    result = made.comparison()
    result["methods"][1]["posterior"][0]["sd"] = None
    assert "agrees" not in words(result)


def test_it_imports_nothing_heavy(made):
    script = (
        "import json, sys; from standfast.report import notebook, quarto, saved, terminal\n"
        "for result in json.load(sys.stdin)['all']: terminal.text(result)\n"
        "print(*sys.modules)"
    )
    results = to_json({"all": [made.audit(), made.comparison()]})
    loaded = subprocess.check_output([sys.executable, "-c", script], input=results, text=True)
    assert not {"matplotlib", "seaborn", "pandas", "scipy", "xarray"} & set(loaded.split())


def test_cholesky_factors_and_non_centred_vectors_are_auxiliary():
    code = """parameters { vector[2] z; cholesky_factor_corr[2] L; real<lower=0> s; real m; }
        transformed parameters { vector[2] effect = s * z; }
        model { z ~ std_normal(); L ~ lkj_corr_cholesky(2); s ~ gamma(9, 9); m ~ normal(0, 1); }"""
    assert auxiliary_parameters(code) == ["z", "L"]


def test_an_auxiliary_parameter_leads_only_if_asked_for(made):
    result = made.audit(diagnostics={"auxiliary": ["tau"]})
    assert words(result).startswith("mu has mean 4.9")
    result["run"]["options"]["of"] = ["tau", "mu"]
    result["posterior"].reverse()
    assert words(result).startswith("tau has mean 3.0")


def test_a_table_that_repeats_a_sentence_gives_way_only_if_that_helps(made):
    lines = terminal.text(made.audit()).count("\n")
    assert "hyperparameter" not in terminal.text(made.audit(), lines=lines)
    assert "hyperparameter" in terminal.text(made.audit(), lines=3)
