"""Power-scaling, what-ifs and flip values, from an audit to words and plots."""

import pytest

import standfast as sf
from standfast.report import terminal
from standfast.report.figures import save_figures

CODE = "parameters { real mu; }\nmodel {\n mu ~ normal(0, 1);\n 4 ~ normal(mu, 1); }"


@pytest.fixture(scope="module")
def result():
    return sf.audit(sf.Model.from_code(CODE), of="mu", what_if="mu ~ normal(2, 1)").result


def test_the_terminal_has_the_reading_the_answer_and_the_flip(result):
    text = " ".join(terminal.text(result).split())
    assert "may conflict over mu. The strongest pull is from mu ~ normal (line 3)." in text
    assert "mu ~ normal(2, 1) mu 2.00 → 3.00" in text
    # The lower end, 4 v - 1.96 √v for the variance v, is 0 at a prior scale of 0.562.
    assert (
        "interval of mu takes in 0 once mu ~ normal: sigma (line 3) goes from 1 to about 0.5"
        in text
    )
    assert "as a refit confirms" in text


def test_the_report_has_their_figures(result, tmp_path):
    assert {"power.png", "what-if.png"} <= {path.name for path in save_figures(result, tmp_path)}
