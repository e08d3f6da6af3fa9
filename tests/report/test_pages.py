"""Real Quarto, and the pages as a browser and a PDF reader see them."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from standfast.report import quarto
from standfast.toolchain.process import run
from standfast.toolchain.quarto import find_quarto

AWKWARD = [
    "<script>document.title='ran'</script>",
    "`tick` ``two``",
    "$x^2$ $$y$$ $& $body$ ${assets}",
    "{{< meta title >}} {{{< env HOME >}}}",
    "{{< include missing.qmd >}}",
    "```{python}",
    "`{python} 6*7` `r 6*7`",
    '#panic("typst") ] // @fig-posterior',
    "*a* _b_ ~c~ ^d^ [e](f) ![g](h.png) a|b",
    '::: {.x} &amp; \\n "q" -- ... -?',
    "1. - + <!-- é",
    "(1) one",
    "- two",
    "= three",
    "/ four: 4",
    "+ five https://example.invalid/six",
]
IN_CAPTIONS = "{{< meta lang >}} $z$ `{r} 1` <b>@x] ::: {#id}"
PHONE = 360
# The policy refuses, and logs, any request. The report's own scripts would run.
HARNESS = """<!DOCTYPE html><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src data: 'unsafe-inline'">
<pre id="seen"></pre>
<iframe style="width:{width}px;height:600px;border:0" srcdoc="{page}" onload="
  const page = this.contentDocument, all = tag => [...page.querySelectorAll(tag)];
  const box = node => node.getBoundingClientRect();
  seen.textContent = JSON.stringify({{
    text: page.body.innerText, title: page.title, scripts: all('script').length,
    width: page.documentElement.scrollWidth,
    images: all('img').map(image => [image.naturalWidth, box(image).width]),
    formulas: all('math').map(formula => box(formula).height),
    tables: all('table').map(table => box(table).right),
    marked: all('.marked').map(line => line.innerText),
  }})"></iframe>"""


def browse(page, folder):
    """Return what Chromium shows of `page` on a phone, and what it logs."""
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("needs chromium on the PATH")
    harness = folder / "harness.html"
    harness.write_text(HARNESS.format(width=PHONE, page=html.escape(page)), encoding="utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom"
    flags += " --disable-background-networking --disable-component-update --hide-scrollbars"
    flags += " --enable-logging=stderr" + " --no-sandbox" * (os.geteuid() == 0)
    command = [chromium, *flags.split(), f"--user-data-dir={folder}/profile", harness.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    seen = json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', done.stdout)[1]))
    return seen, [line for line in done.stderr.splitlines() if ":CONSOLE" in line]


def pdf_text(path):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext on the PATH")
    return subprocess.check_output(["pdftotext", "-raw", path, "-"], text=True)


def squeezed(text):
    return re.sub(r"[\s\u200b]", "", text)


@pytest.fixture(scope="module")
def awkward(made):
    """Each awkward text as a reason, a quantity, a file name, an argument and a Stan comment."""
    result = made.audit(trusted=False, reasons=AWKWARD)
    result["posterior"] += [made.estimate(text, 1.0, 1.0) for text in AWKWARD]
    result["skipped"] = [{"line": 6, "reason": " ".join(AWKWARD)}]
    # The most sensitive quantity is named in captions and in sentences too.
    result["posterior"].append(made.estimate(IN_CAPTIONS, 1.0, 1.0))
    result["prior"].append(made.shift(result["posterior"][-1], IN_CAPTIONS, 4, 0.9))
    run = result["run"]
    run["program"] += "/*\n" + "\n".join(AWKWARD) + "\n```\n*/\n"
    run["program_name"] = " ".join(AWKWARD)
    run["hashes"] = dict.fromkeys(AWKWARD, "ab" * 32)
    run["command"] += AWKWARD[1:]
    return result


def times_shown(text):
    # Subtitle, reason, table, list of the skipped, its mark, comment, hash, and the command.
    return 7 if text == AWKWARD[0] else 8


def test_page_is_whole_offline_and_fits_a_phone(made, tmp_path):
    page = quarto.render(made.audit(), tmp_path / "report.html").read_text(encoding="utf-8")
    assert [file.name for file in tmp_path.iterdir()] == ["report.html"]
    assert not re.search(
        r"/(tmp|home|root|Users|var)/|standfast-\w{8}/", re.sub(r"data:\S+", "", page)
    )
    seen, logged = browse(page, tmp_path)
    assert logged == []
    assert seen["width"] <= PHONE
    assert len(seen["tables"]) == 3 and max(seen["tables"]) <= PHONE
    assert len(seen["images"]) == 4 and all(real and shown > 300 for real, shown in seen["images"])
    assert len(seen["formulas"]) == 3 and min(seen["formulas"]) > 0
    assert [line.strip() for line in seen["marked"]] == [
        "mu ~ normal(0, 5);",
        "tau ~ cauchy(0, 2.5);",
    ]
    order = [
        "Trusted",
        "The posterior",
        "The priors that",
        "The program",
        "Pareto k",
        "seed was 17",
    ]
    assert sorted(order, key=seen["text"].index) == order


def test_the_harness_notices_a_request(tmp_path):
    seen, logged = browse('<img src="other.png"><p style="width:900px">wide', tmp_path)
    assert "other.png" in logged[0]
    assert seen["width"] > PHONE


def test_text_stays_text_on_the_page(awkward, tmp_path):
    page = quarto.render(awkward, tmp_path / "a $b `c`.html").read_text(encoding="utf-8")
    assert "<script" not in page
    seen, logged = browse(page, tmp_path)
    assert (logged, seen["scripts"]) == ([], 0)
    assert seen["title"].startswith("NOT TRUSTED")
    assert seen["text"].index("NOT TRUSTED") < seen["text"].index("has mean")
    assert seen["width"] <= PHONE
    for text in AWKWARD:
        assert seen["text"].count(text) == times_shown(text), text
    assert f"moves the mean of {IN_CAPTIONS}. A longer bar" in seen["text"]


def test_text_stays_text_in_the_pdf(awkward, tmp_path):
    path = quarto.render(awkward, tmp_path / "report.PDF")
    assert path.read_bytes().startswith(b"%PDF")
    text = pdf_text(path)
    assert all("NOT TRUSTED" in page for page in text.split("\f")[:-1])
    for words in AWKWARD:
        assert squeezed(text).count(squeezed(words)) == times_shown(words), words
    assert squeezed(f"moves the mean of {IN_CAPTIONS}. A longer bar") in squeezed(text)


def test_an_edited_source_renders_where_it_lies(made, tmp_path):
    source = quarto.render(made.comparison(), tmp_path / "my methods.qmd")
    source.write_text(source.read_text(encoding="utf-8") + "\nMy own remark.\n", encoding="utf-8")
    tool = find_quarto()
    assert run([tool.executable, "render", source, "--to", "html"], tool.env).status == 0
    page = source.with_suffix(".html").read_text(encoding="utf-8")
    assert "My own remark." in page
    assert "no path succeeded" in page
    assert page.count("<img") == len(list(quarto.assets_folder(source).glob("*.svg"))) == 3
