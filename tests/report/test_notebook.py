from xml.etree import ElementTree

from standfast.report.notebook import to_html


def cells(result):
    page = ElementTree.fromstring(to_html(result))
    return [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]


def test_an_audit_and_a_comparison_are_tables(made):
    assert ["mu", "4.9", "2.2", "0.6", "4.9", "9.2", "0.04"] in cells(made.audit())
    assert ["LRVB", "trusted", "0.04 s", "0.05 sd", "105%", "5.0 (2.1)"] in cells(made.comparison())
    assert len(cells(made.large())) < 30


def test_a_label_stays_text(made):
    name = '<script src="x">$a$&'
    result = made.audit(
        posterior=[made.estimate(name, 1, 1)], prior=[], trusted=False, reasons=[name]
    )
    assert cells(result)[1][0] == name
    assert "<script" not in to_html(result)
    assert "mathjax_ignore" in to_html(result)
    assert "NOT TRUSTED" in to_html(result)
