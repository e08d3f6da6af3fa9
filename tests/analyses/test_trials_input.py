import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from standfast.analyses import trials_input, trials_table
from standfast.analyses.trials_input import read_experiment
from standfast.errors import InputError

HEADER = ("site", "treated", "profit")
ROWS = [
    ("NA", 0, 1.5),
    ("NA", 0, 2.5),
    ("NA", 1, 1200.25),
    ("NA", 1, 1204.25),
    ("007", 0, -3.5),
    ("007", 0, -0.5),
    ("007", 1, 4.0),
    ("007", 1, 4.0),
]


def text_of(rows=ROWS, header=HEADER, separator=",", number=str, arm=str):
    lines = [header, *((site, arm(treated), number(y)) for site, treated, y in rows)]
    return "".join(separator.join(line) + "\n" for line in lines)


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(".,", ",."))


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "trials.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_experiment(tmp_path / "trials.csv", **options)

    return read


def assert_clean(experiment):
    arms = experiment.arms
    assert arms.sites == ("NA", "007")
    assert arms.n.tolist() == [2, 2, 2, 2]
    assert arms.mean == pytest.approx([2, 1202.25, -2, 4])
    assert arms.sd == pytest.approx(np.sqrt([0.5, 8, 4.5, 0]))


SAVED = {
    "clean": text_of(),
    "tabs": text_of(separator="\t"),
    "bars": text_of(separator="|"),
    "semicolons": text_of(separator=";"),
    "decimal commas": text_of(separator=";", number=european),
    "quoted decimal commas": text_of(number=lambda y: f'"{european(y)}"'),
    "thousands and currency": text_of(number=lambda y: f'"${y:,.2f}"'),
    "accounting": text_of(number=lambda y: f"({-y})" if y < 0 else str(y)),
    "minus sign": text_of().replace("-", "−"),
    "percent": text_of(number=lambda y: f"{100 * y}%"),
    "mark and CRLF": "\ufeff" + text_of().replace("\n", "\r\n"),
    "capitals": text_of(header=("Site", "TREATED", "Profit")),
    "spaces": text_of(separator=" , "),
    "empty rows": text_of().replace("\n", "\n\n,,\n  \n"),
    "title": "Profit, by site\nin dollars,,\n\n" + text_of(),
    "separator line": "sep=;\n" + text_of(separator=";"),
    "yes and no": text_of(arm=["No", "YES"].__getitem__),
    "true and false": text_of(arm=["FALSE", "True"].__getitem__),
    "floats": text_of(arm=["0.0", "1.0"].__getitem__),
    "remarks": text_of(header=(*HEADER, "remarks"), number=lambda y: f"{y},checked twice"),
    "index": pd.DataFrame(ROWS, columns=HEADER).to_csv(),
    "summary": "Site,Arm,N,Mean,SD\nNA,1,2,1202.25,2.82842712\nNA,0,2,2,0.70710678\n"
    "007,0,2,-2,2.12132034\n007,1,2,4,0\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, form):
    experiment = read(SAVED[form])
    assert_clean(experiment)
    assert experiment.account["missing"] == 0


def test_a_workbook_is_searched_for_its_table(tmp_path):
    book = Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in [["Our trials"], [], HEADER, *((s, bool(t), y) for s, t, y in ROWS)]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    experiment = read_experiment(tmp_path / "a.xlsx")
    assert_clean(experiment)
    assert experiment.people.line[0] == 4

    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        read_experiment(tmp_path / "a.xlsx")
    assert_clean(read_experiment(tmp_path / "a.xlsx", sheet="data"))


def test_a_frame_may_have_nullable_and_categorical_columns():
    frame = pd.DataFrame([*ROWS, ("NA", None, 3.0)], columns=["clinic", "drug", "score"])
    frame = frame.astype({"clinic": "category", "drug": "boolean", "score": "Float64"})
    experiment = read_experiment(frame.set_index("clinic"), site="clinic", treatment="drug")
    assert_clean(experiment)
    assert experiment.account["missing_by_column"] == {"drug": 1}


def test_other_labels_need_the_control(read):
    text = text_of(arm=["placebo", "Drug"].__getitem__)
    with pytest.raises(InputError, match=r'"placebo", "Drug".*--control'):
        read(text)
    assert_clean(read(text, control="Placebo"))
    assert read(text, control="drug").arms.mean[0] == 1202.25


def test_what_is_left_out_is_counted_and_named(read):
    experiment = read(text_of() + "na,1,\n,0,3\n007,,NA\nLone,1,5\nLost,0,n/a\nSource: us\n")
    assert_clean(experiment)
    account = experiment.account
    assert account["missing_rows"] == [10, 11, 12, 14, 15]
    assert account["missing_by_column"] == {"site": 1, "treated": 2, "profit": 4}
    assert account["one_arm"] == [
        {"site": "Lone", "arm": "treated", "people": 1},
        {"site": "Lost", "arm": None, "people": 0},
    ]
    assert account["merged_sites"] == ["NA = na"]
    assert len(experiment.people.outcome) == account["people"] == 8


@pytest.mark.parametrize(("separator", "mark"), [(";", "."), (";", ","), ("\t", ",")])
def test_a_mark_before_three_digits_needs_the_option(read, separator, mark):
    text = text_of(separator=separator, number=lambda y: f"1{mark}250")
    with pytest.raises(InputError, match=r"row 2.*--decimal"):
        read(text)
    assert read(text, decimal=mark).arms.mean[0] == 1.25
    assert read(text, decimal=".,".replace(mark, "")).arms.mean[0] == 1250


SUMMARY = "site,treated,n,mean,sd\na,0,5,1,1\na,1,5,1,1\nb,0,5,1,1\n"
REFUSED = {
    "": "is empty",
    "site,treated,y\n": "no rows",
    text_of(number=lambda y: str(y).replace(".", ",")): "row 2 has 4 cells",
    text_of() + "NA,1,about 3\n": 'row 10, column "profit": "about 3" is not a number',
    text_of() + "NA,1,inf\n": "row 10.*too large",
    text_of() + 'NA,1,"3,5"\n': "decimal comma.*decimal point",
    text_of() + "NA,1,$3\nNA,1,€4\n": "one unit",
    text_of() + "NA,2,3\n": '3 labels.*row 10 has "2"',
    text_of().replace("NA,1,1200", '"NA,1,1200'): "row 4.*quotation marks",
    text_of(header=("place", "treated", "y")): "no site column.*--site",
    text_of(header=("site", "arm", "group")): "several columns for the treatment",
    text_of(header=(*HEADER, "age"), number=lambda y: f"{y},40"): "--outcome",
    text_of(ROWS[:6]): 'one site with both.*"007"',
    text_of().encode("utf-16"): "UTF-8",
    SUMMARY + "b,0,5,1,1\n": "rows 4 and 5 are the same arm",
    SUMMARY + "b,1,2.5,1,1\n": "row 5.*not a count",
    SUMMARY + "b,1,5,1,-1\n": "row 5.*negative",
    SUMMARY.replace(",sd", ",se"): "needs the columns n, mean and sd",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=list(REFUSED.values()))
def test_a_bad_file_gets_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(trials_table, "MAX_BYTES"), (trials_table, "MAX_ROWS"), (trials_input, "MAX_SITES")],
)
def test_input_past_a_limit_is_refused(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(InputError, match="limit"):
        read(text_of(ROWS * 10))


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text(alphabet="0123456789.,-+e$%() '−", max_size=7))
def test_any_cell_is_a_number_or_missing_or_refused(cell):
    frame = pd.DataFrame([*ROWS, ("NA", 0, cell)], columns=HEADER)
    try:
        experiment = read_experiment(frame)
    except InputError as error:
        assert "row 9" in str(error)
    else:
        assert np.isfinite(experiment.arms.mean).all()
        assert experiment.account["people"] + experiment.account["missing"] == 9
