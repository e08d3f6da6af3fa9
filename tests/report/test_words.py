import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from standfast.report.blocks import plain
from standfast.report.paths import without_folders
from standfast.report.words import fixed, listed, measured, number


@pytest.mark.parametrize(
    ("value", "scale", "text"),
    [
        (4.9213, 2.18, "4.9"),
        (1000.00423, 0.0013, "1,000.0042"),
        (-0.004, 2.0, "0.0"),
        (492130.0, 218000.0, "492,130"),
        (4.9213e-7, 2.18e-8, "4.92e-7"),
        (4.9213e12, 2e11, "4.92e12"),
        (1.0, 0.0, "1"),
        (None, 1.0, "n/a"),
    ],
)
def test_a_value_has_the_digits_that_its_sd_supports(value, scale, text):
    assert measured(value, scale) == text


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.floats(-1e300, 1e300), st.floats(1e-300, 1e300))
def test_rounding_never_moves_a_value_by_more_than_a_twentieth_of_its_sd(value, scale):
    shown = float(measured(value, scale).replace(",", ""))
    assert abs(shown - value) <= 0.0501 * scale + 1e-14 * abs(value)


def test_numbers():
    assert [number(x) for x in (0.03, 100.0, 999.96, -1e-5)] == ["0.03", "100", "1,000", "-1e-5"]
    assert [fixed(x, signed=True) for x in (0.256, -0.001)] == ["+0.26", "0.00"]


def test_lists():
    shown = [plain(listed("abcde"[:size])) for size in (1, 2, 3, 5)]
    assert shown == ["a", "a and b", "a, b and c", "a, b, c and 2 more"]


@pytest.mark.parametrize(
    "text",
    ["a/b/c", "a / b / c", "1/2", "https://mc-stan.org/docs/x", "</script>", "/* a */", "//"],
)
def test_what_is_no_path_keeps_its_slashes(text):
    assert without_folders(text) == text


def test_paths_lose_their_folders():
    text = r"in '/a/My Files/m.stan' or (D:\x\y.csv), by mean/sd"
    assert without_folders(text) == "in '…/m.stan' or (…/y.csv), by mean/sd"
