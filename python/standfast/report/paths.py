"""Keep the folders of the author's machine out of a report, which is made to be sent on."""

import re
from pathlib import PurePosixPath, PureWindowsPath

_WORD = r"""[^\s/\\"'<>|*]+"""
_WORDS = r"[\w()-]+(?: [\w()-]+){1,3}"
_FOLDER = rf"(?:{_WORD}|{_WORDS})"
# The folders of an absolute path in running text: not of a URL, a fraction or a closing tag.
FOLDERS = re.compile(
    rf"""(?<![^\s"'`=(\[,])(?:(?:file://)?/(?:{_FOLDER}/)+|[A-Za-z]:[\\/](?:{_FOLDER}[\\/])*)"""
)


def without_folders(text: str) -> str:
    """Return running text with each absolute path cut down to its last name."""
    return FOLDERS.sub("…/", text)


def last_name(word: str) -> str:
    """Return the last name of an absolute path with folders, and any other word as it is."""
    paths = PurePosixPath(word), PureWindowsPath(word)
    return next((path.name for path in paths if path.is_absolute() and len(path.parts) > 2), word)
