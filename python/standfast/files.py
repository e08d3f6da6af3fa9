"""Where files live, and how to write one without ever leaving half of it."""

import os
import secrets
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from standfast.errors import InputError, StandfastError

PathLike = str | os.PathLike[str]


def cache_dir() -> Path:
    """Return the folder for toolchains and compiled programs. It may not exist yet."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("STANDFAST_CACHE") or user_cache_path("standfast")).absolute()


def packaged(folder: str, name: str = "") -> Path:
    """Return a file of `stan/` or `reports/`: inside a wheel, or at the top of a checkout."""
    package = Path(__file__).parent
    return (package if (package / folder).is_dir() else package.parents[1]) / folder / name


def read_text(path: PathLike, limit: int | None = None) -> str:
    """Return the text of a user's file, which may hold at most `limit` bytes."""
    path = Path(path)
    try:
        if limit is not None and (size := path.stat().st_size) > limit:
            raise InputError(
                f"{path} has {size / 1e6:,.0f} MB. The limit is {limit / 1e6:,.0f} MB."
            )
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse an output that cannot be written, or that is one of the inputs."""
    try:
        fault = _fault(Path(path), inputs)
    except OSError as error:
        fault = f"{error.strerror}. Choose another place"
    if fault:
        raise InputError(f"Cannot write {path}: {fault}.")


def _fault(path: Path, inputs: Iterable[PathLike]) -> str | None:
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        return f"there is no folder {path.parent}"
    with suppress(FileNotFoundError):
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            return "it is a folder. Give a file name"
        if any(os.path.exists(other) and path.samefile(other) for other in inputs):
            return "it is an input. Give another name"
        # A rename would replace the file in spite of its mode.
        if not (mode & 0o222 and os.access(path, os.W_OK)):
            return "it is write-protected. Give another name"
    if not _is_stream(path):
        tempfile.TemporaryFile(dir=folder).close()
    return None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary file that takes the place of `path` if the block succeeds."""
    target = Path(path).resolve()
    temporary = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        if _is_stream(Path(path)):
            yield Path(path)
            return
        try:
            yield temporary
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise StandfastError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another "
            "place. An earlier file of that name is unchanged."
        ) from None


def write_text(path: PathLike, text: str) -> None:
    """Replace a file with `text`, atomically."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _is_stream(path: Path) -> bool:
    """A pipe or a device is written to: renaming over it would destroy it."""
    return path.is_fifo() or path.is_char_device()
