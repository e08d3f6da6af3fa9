"""A program's text with its includes expanded, and the way back to the user's files and lines."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from standfast.errors import InputError
from standfast.files import PathLike, read_text
from standfast.model.tokens import scan

# The longest programs that people or brms write are near 100 kB.
MAX_PROGRAM_BYTES = 2_000_000

Place = tuple[str, int]


@dataclass(frozen=True)
class Source:
    """`places` has the file and line of each line of `text`; `files` are all that were read."""

    name: str
    text: str
    places: tuple[Place, ...] = ()
    files: tuple[Path, ...] = ()

    def locate(self, line: int) -> Place:
        """Return the user's file name and line for a line of `text`."""
        if not self.places:
            return self.name, line
        return self.places[min(max(line, 1), len(self.places)) - 1]


def read_source(path: PathLike, include_paths: Sequence[PathLike] = ()) -> Source:
    """Read a program. Includes are sought in `include_paths`, then beside the program."""
    path = Path(path)
    if path.suffix.lower() == ".json":
        raise InputError(f"{path.name} looks like data. Give the program first, then its data.")
    text = read_text(path, MAX_PROGRAM_BYTES)
    return _expand(path.name, text, [*_folders(include_paths), path.parent], (path.resolve(),))


def source_from(code: str, name: str, include_paths: Sequence[PathLike] = ()) -> Source:
    """Take a program's text.

    Includes are sought in `include_paths`, then in the current folder.
    """
    text = code.removeprefix("\ufeff").replace("\r\n", "\n")
    return _expand(name, text, [*_folders(include_paths), Path()], ())


def _folders(paths: PathLike | Sequence[PathLike]) -> list[Path]:
    """A mistyped folder is refused, or a file of the same name elsewhere would be included."""
    folders = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    if absent := [folder for folder in folders if not folder.is_dir()]:
        raise InputError(f"There is no folder {absent[0]} to search for #include files.")
    return folders


def _expand(name: str, text: str, folders: list[Path], open_files: tuple[Path, ...]) -> Source:
    pieces, files, done = [], [*open_files[-1:]], 0
    places: list[Place] = []

    def keep(end: int) -> None:
        first = text.count("\n", 0, done) + 1
        pieces.append(text[done:end])
        places.extend((name, first + offset) for offset in range(pieces[-1].count("\n") + 1))

    for token in scan(text) if "#include" in text else ():
        if token.kind != "include":
            continue
        wanted = token.text.removeprefix("#include").strip().strip('"<>')
        place = f'{name} includes "{wanted}" on line {token.line}'
        # Stan reads `#include /a.stan` as relative to the search path, as rstan packages write it.
        nearby = [*folders, *(file.parent for file in open_files[-1:])]
        tried = [*(folder / wanted.lstrip("/") for folder in nearby), folders[-1] / wanted]
        found = next((file.resolve() for file in tried if file.is_file()), None)
        if found is None:
            raise InputError(f"{place}, but there is no such file. Put it beside the program.")
        if found in open_files:
            raise InputError(f"{place}, which includes it in turn. Remove one of the two.")
        label = found.name if Path(wanted).is_absolute() else wanted
        inner = _expand(label, read_text(found, MAX_PROGRAM_BYTES), folders, (*open_files, found))
        keep(token.start)
        pieces.append(inner.text)
        places.extend(inner.places)
        files.extend(inner.files)
        done = token.end
        if sum(map(len, pieces)) > MAX_PROGRAM_BYTES:
            break
    keep(len(text))
    if sum(map(len, pieces)) > MAX_PROGRAM_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_PROGRAM_BYTES / 1e6:.0f} MB of Stan.")
    return Source(name, "\n".join(pieces), tuple(places), tuple(files))
