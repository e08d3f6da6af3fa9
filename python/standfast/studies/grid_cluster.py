"""A Dask client: of local workers that listen on loopback alone, or of the user's cluster."""

import logging
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker

import dask.config
import psutil
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

from standfast.errors import InputError
from standfast.progress import say
from standfast.toolchain.process import kill

# The scheduler and each worker open an HTTP port even without a dashboard. Given no host, or
# only a port, Dask may bind it to every interface.
LOOPBACK = "127.0.0.1"
ANY_PORT = f"{LOOPBACK}:0"
# Long enough for a scheduler that was started a moment ago to come up.
CONNECT_SECONDS = 15
LOCAL_SETTINGS: dict[str, object] = {
    # Dask has malloc return every freed array to the system, which then has to clear it again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    # Its profiler wakes a hundred times a second, for a dashboard that is not there.
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@contextmanager
def connected(scheduler: str | None, workers: int | None, tasks: int) -> Iterator[Client]:
    """Yield a client of `scheduler`, or of new local workers that end with the block."""
    if scheduler is None:
        with _local(min(workers or CPU_COUNT, tasks)) as client:
            yield client
        return
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler}: {error}. Start one with `dask "
            "scheduler`, and give the address that it prints, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        if not client.nthreads():
            say(f"The scheduler has no worker yet. Start one with: dask worker {scheduler}")
        yield client


@contextmanager
def _local(workers: int) -> Iterator[Client]:
    with ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(prefix="standfast-", ignore_cleanup_errors=True)
        scratch = stack.enter_context(folder)
        stack.enter_context(dask.config.set({**LOCAL_SETTINGS, "temporary-directory": scratch}))
        with _interrupt_held():
            cluster = stack.enter_context(_cluster(workers, scratch))
            stack.callback(_stop, cluster)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        yield client


def _cluster(workers: int, scratch: str) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": ANY_PORT},
        worker_dashboard_address=ANY_PORT,
        # A cell holds nothing that could be spilled, so pausing at a limit would only hang.
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        # A worker that is killed cannot remove CmdStan's files, so they go where we can.
        env={"TMPDIR": scratch},
    )


@contextmanager
def _interrupt_held() -> Iterator[None]:
    """Put off Ctrl-C until the block ends, since Dask cannot close a cluster that is starting.

    The workers and their CmdStans inherit the mask, so they never see the terminal's Ctrl-C, and
    cannot report it as a failed cell.
    """
    # Its start would lift the mask.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _stop(cluster: LocalCluster) -> None:
    """Dask would wait for a running cell, then kill its worker and leave its CmdStan running."""
    for nanny in list(cluster.workers.values()):
        nanny.close_gracefully()
        if nanny.pid:
            with suppress(psutil.Error):
                kill([psutil.Process(nanny.pid)])
