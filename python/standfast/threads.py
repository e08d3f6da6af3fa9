"""Keep BLAS to one thread. On small matrices more only spin, and make sums depend on the cores."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit the libraries that are loaded. It also serves as a decorator."""
    with _controller("scipy.linalg" in sys.modules).limit(limits=1):
        yield


@cache
def _controller(with_scipy: bool) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, and scipy brings a BLAS of its own."""
    return ThreadpoolController()
