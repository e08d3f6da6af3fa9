"""A result as a Quarto report.

The figures are drawn here, and the document has no code cell. So Quarto starts no kernel, and
nothing in a user's program or labels is ever run.
"""

import re
import shutil
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

from standfast.errors import InputError, StandfastError, ToolchainError
from standfast.files import PathLike, check_output, packaged, replacing
from standfast.progress import step
from standfast.report import contents
from standfast.report.blocks import Result
from standfast.report.saved import plain_data

FORMATS = {".html": "html", ".pdf": "typst", ".qmd": None}
STYLES = ("report.css", "page.html", "typst-template.typ", "typst-show.typ")
# Quarto prints its settings before an error, and a stack trace after it.
AROUND_ERROR = re.compile(r"(?ims)\A.*?(?=^error)|^Stack trace(back)?:.*")


def check_format(path: PathLike) -> None:
    """Refuse a name whose ending is not that of a report."""
    if Path(path).suffix.lower() not in FORMATS:
        raise InputError(
            f"Cannot tell what kind of report {path} is. End its name in .html, .pdf or .qmd."
        )


def render(result: Result, path: PathLike) -> Path:
    """Write the report, as the ending of `path` says. A failure leaves an earlier file as it is."""
    path = Path(path)
    check_format(path)
    check_output(path)
    target = FORMATS[path.suffix.lower()]
    assets = "assets" if target else assets_folder(path).name
    try:
        with TemporaryDirectory(prefix="standfast-") as folder:
            source = Path(folder, "source", "report.qmd")
            with step("Drawing the figures"):
                _write_source(plain_data(result), source, assets)
            if target:
                _install(_run_quarto(source, target, path), path)
            else:
                assets_folder(path).mkdir(exist_ok=True)
                for file in source.with_name(assets).iterdir():
                    _install(file, assets_folder(path) / file.name)
                _install(source, path)
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        raise StandfastError(f"Cannot write {path}: {error.strerror or error}{place}.") from None
    return path


def assets_folder(path: Path) -> Path:
    """Return where a `.qmd` keeps its figures: not NAME_files, which Quarto deletes."""
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", path.stem).strip("-")
    if stem != path.stem:
        # The name must be safe in YAML and in a link, and still be this report's alone.
        stem = f"{stem or 'report'}-{zlib.crc32(path.stem.encode(errors='replace')):08x}"
    return path.with_name(f"{stem}-assets")


def _write_source(result: Result, source: Path, assets: str) -> None:
    from standfast.report import figures, markdown

    blocks = contents.blocks(result, "full")
    figures.save_all(blocks, source.with_name(assets), ".svg")
    for name in STYLES:
        shutil.copyfile(packaged("reports", name), source.with_name(assets) / name)
    source.write_text(markdown.document(result, blocks, assets), encoding="utf-8")


def _run_quarto(source: Path, target: str, path: Path) -> Path:
    from standfast.toolchain.process import last_words, run
    from standfast.toolchain.quarto import find_quarto

    quarto = find_quarto()
    # Its own project file stops Quarto from obeying one in a folder above.
    source.with_name("_quarto.yml").write_text("project:\n  type: default\n", encoding="utf-8")
    # A killed Quarto leaves its scratch files behind, so they go where ours do.
    env = {**quarto.env, "TMPDIR": str(source.parents[1]), "NO_COLOR": "1"}
    with step("Rendering the report"):
        finished = run(
            [quarto.executable, "render", source.name, "--to", target], env, source.parent
        )
    output = source.with_suffix(path.suffix.lower())
    if finished.status or not output.exists():
        cause = AROUND_ERROR.sub("", finished.output)
        raise ToolchainError(
            f"Quarto could not render {path}. It said:\n{last_words(cause) or 'nothing'}\n"
            "`standfast doctor` shows which Quarto is used. A report ending in .qmd needs none."
        )
    return output


def _install(file: Path, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(file.read_bytes())
