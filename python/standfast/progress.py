"""Progress of long work: on standard error, and only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


def is_shown() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def step(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show `label` while the block runs. The yielded function adds work done, out of `total`."""
    if not is_shown():
        yield lambda amount: None
        return
    display = _display()
    with ExitStack() as stack:
        if not display.tasks:
            stack.enter_context(display)
        task = display.add_task(label, total=total)
        stack.callback(display.remove_task, task)
        yield lambda amount: display.advance(task, amount)


def say(text: str) -> None:
    """Print a remark that stays on the screen."""
    if is_shown():
        _display().console.print(text, markup=False, highlight=False, emoji=False, style="dim")


@cache
def _display() -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
