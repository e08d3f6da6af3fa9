from dataclasses import replace

import pytest

from standfast.studies.misspecification.claims import CLAIMS, Claim, verdicts

NEGATIVE = Claim("", "", ("bnn", "nuts", "heteroskedastic"), "value", high=0)
LOW, HIGH, UNSURE = [-1.1, -1.0, -0.9], [0.9, 1.0, 1.1], [-1.0, -0.5, 0.4]


def rows(by_size, method="nuts", **changes):
    same = {"model": "bnn", "method": method, "noise": "heteroskedastic", "converged": True}
    return [
        {**same, "n": n, "seed": seed, "value": value, "failed": False, **changes}
        for n, values in by_size.items()
        for seed, value in enumerate(values)
    ]


@pytest.mark.parametrize(
    ("second", "everywhere", "somewhere"),
    [
        (LOW, "holds", "holds"),
        (HIGH, "does not hold", "holds"),
        (UNSURE, "too noisy to say", "holds"),
    ],
)
def test_a_claim_about_all_sizes_and_one_about_some(second, everywhere, somewhere):
    claims = [NEGATIVE, replace(NEGATIVE, somewhere=True), replace(NEGATIVE, sizes=(0, 30))]
    found = verdicts(rows({25: LOW, 50: second}), claims)
    assert [claim["verdict"] for claim in found] == [everywhere, somewhere, "holds"]


def test_one_seed_decides_nothing_and_no_rows_are_not_a_verdict():
    assert verdicts(rows({25: [-5.0]}), [NEGATIVE])[0]["verdict"] == "too noisy to say"
    assert verdicts(rows({25: LOW}, failed=True), [NEGATIVE])[0]["verdict"] == "not run"
    assert {claim["verdict"] for claim in verdicts([], CLAIMS)} == {"not run"}


def test_a_difference_is_paired_by_seed_and_counts_unconverged_fits():
    claim = replace(NEGATIVE, baseline=("bnn", "advi", "heteroskedastic"))
    table = rows({25: [0, 10, 20]}) + rows({25: [1.1, 11, 20.9]}, "advi", converged=False)
    (found,) = verdicts(table, [claim])
    assert (found["verdict"], found["not_converged"]) == ("holds", 3)
    assert found["evidence"][0]["se"] == pytest.approx(0.1 / 3**0.5)
