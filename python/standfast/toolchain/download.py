"""Install conda-forge packages: `python -m standfast.toolchain.download PREFIX DOWNLOADS SPEC`.

It runs as a process of its own, which can be killed at any moment, and which has an event loop
even when its caller is a notebook. Each `done SHARE` line reports a share of the work.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler
from rattler.install import InstallerReporter


class _Reporter(InstallerReporter):
    def __init__(self, sizes: dict[str, int]) -> None:
        self.sizes = sizes

    def on_link_start(self, operation: int, package_name: str) -> int:
        print("done", self.sizes.get(package_name, 0) / sum(self.sizes.values()), flush=True)
        return operation


async def install(prefix: Path, downloads: Path, spec: str) -> None:
    """Solve for `spec` on this machine, and link the solution into `prefix`."""
    records = await rattler.solve(
        [os.environ.get("STANDFAST_CHANNEL") or "conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    sizes = {record.name.normalized: record.size or 1 for record in records}
    await rattler.install(
        records,
        prefix,
        cache_dir=downloads / "packages",
        show_progress=False,
        execute_link_scripts=False,
        reporter=_Reporter(sizes),  # type: ignore[abstract]  # Its other methods do nothing.
    )


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]))
    except Exception as error:
        print(error, flush=True)
        status = 1
    # Skips the interpreter's shutdown, which races with rattler's own threads.
    os._exit(status)
