"""Folders of the cache: safe to name in a makefile, and built by one process at a time."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from standfast.errors import ToolchainError
from standfast.files import cache_dir
from standfast.progress import step

# More than any one write of CmdStan's, which are buffered.
BLOCK_BYTES = 65_536


def is_plain(path: Path) -> bool:
    """Can make and the shell take this path as one word?"""
    return re.fullmatch(r"[\w./+@-]+", path.as_posix().removeprefix(path.drive)) is not None


def plain_cache() -> Path:
    """Return the cache: by a link from the temporary folder, if its own path would break make."""
    cache = cache_dir()
    if is_plain(cache):
        return cache
    digest = hashlib.sha256(os.fsencode(cache)).hexdigest()[:12]
    link = Path(tempfile.gettempdir()) / f"standfast-{digest}"
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
        link.symlink_to(cache, target_is_directory=True)
    # Programs are run through the link, so it must be one that no other user can redirect.
    owned = link.is_symlink() and (os.name != "posix" or link.lstat().st_uid == os.getuid())
    if not (owned and is_plain(link) and link.resolve() == cache.resolve()):
        raise ToolchainError(
            f"CmdStan cannot be built under {cache}, because of a space or a symbol in that path. "
            "Set STANDFAST_CACHE to a folder without one."
        )
    return link


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the sole right to build `folder`. The lock ends with its process, however that ends."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_name(folder.name + ".lock"))
        with ExitStack() as stack:
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except Timeout:
                with step("Waiting for another standfast to finish the same work"):
                    stack.enter_context(lock.acquire())
            yield
    except OSError as error:
        raise unwritable(error.strerror or str(error)) from None


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield an empty temporary folder for one run of CmdStan."""
    try:
        with tempfile.TemporaryDirectory(prefix="standfast-", ignore_cleanup_errors=True) as folder:
            yield Path(folder)
    except OSError as error:
        raise ToolchainError(
            f"Cannot write CmdStan's temporary files: {error.strerror or error}. "
            "Free some space, or set TMPDIR to another folder."
        ) from None


def check_room(folder: Path) -> None:
    """Raise OSError if the disk is full. CmdStan then drops its output and reports success."""
    (folder / "room").write_bytes(bytes(BLOCK_BYTES))


def unwritable(cause: str) -> ToolchainError:
    """Return the error for a cache that is full or read-only."""
    return ToolchainError(
        f"Cannot write to the cache {cache_dir()}: {cause}. "
        "Free some space there, or set STANDFAST_CACHE to another folder."
    )


def check_space(output: str) -> None:
    """Raise if a program's output says that the disk is full."""
    if cause := re.search(r"No space left on device|Disk quota exceeded", output):
        raise unwritable(cause[0])
