"""The grid runner's own behaviour. Interrupted runs of a real study are in test_command.py."""

import ipaddress
import json
import os
import signal

import psutil
import pytest

from standfast.errors import FitError, InputError
from standfast.studies import grid

CELLS = [{"number": number} for number in range(8)]


def test_failures_a_lost_worker_and_damaged_files(tmp_path):
    folder, marker, parent = tmp_path / "cells", tmp_path / "died", os.getpid()
    folder.mkdir()

    def troubled(cell):
        if cell["number"] == 1:
            raise FitError("No draws.")
        if cell["number"] == 2:
            return {"square": 1 / 0}
        if cell["number"] == 3 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        family = [psutil.Process(parent), psutil.Process()]
        sockets = [socket for process in family for socket in process.net_connections()]
        hosts = [socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN]
        return {"square": cell["number"] ** 2, "hosts": hosts}

    first = grid.run_grid(troubled, CELLS, folder, workers=1)
    assert marker.exists()
    assert [outcome.cause for outcome in first[:4]] == [
        None,
        "No draws.",
        "ZeroDivisionError: division by zero",
        None,
    ]
    assert [outcome.result["square"] for outcome in first[3:]] == [9, 16, 25, 36, 49]
    hosts = first[0].result["hosts"]
    assert len(hosts) >= 4  # The scheduler and the worker each have a port for tasks and for HTTP.
    assert all(ipaddress.ip_address(host).is_loopback for host in hosts)

    files = {json.loads(file.read_text())["cell"]["number"]: file for file in folder.iterdir()}
    assert "No draws." in files[1].read_text()
    files[4].write_text(files[4].read_text().replace('"square": 16', '"square": 17'))
    files[5].write_text(files[5].read_text()[:40])
    files[6].write_bytes(b"\xff\x00[]")
    files[7].write_text(files[0].read_text())
    second = grid.run_grid(lambda cell: {"square": "again"}, CELLS, folder, workers=1)
    assert [outcome.result["square"] for outcome in second] == [
        0,
        *["again"] * 2,
        9,
        *["again"] * 4,
    ]
    assert grid.unfinished(CELLS, folder) == []


def test_a_bad_scheduler_address_is_named(tmp_path):
    with pytest.raises(InputError, match="Cannot reach a Dask scheduler at pigeon"):
        grid.run_grid(dict, CELLS, tmp_path, scheduler="pigeon://127.0.0.1:1")
