"""PySpark on fatwood's engine, with no JVM.

`fatwood submit job.py` needs nothing from here. In a notebook, `spark = fatwood.session()` starts the engine.
"""

from __future__ import annotations

import shutil
import subprocess
import sysconfig
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["session"]

# The engine's process, which ends when its standard input is closed, and so with this one.
_server: subprocess.Popen[str] | None = None


def session(
    master: str | None = None,
    *,
    conf: Mapping[str, object] | None = None,
    memory: str | None = None,
    warehouse: str | None = None,
) -> SparkSession:
    """A `SparkSession` on fatwood, with DataFrames, SQL and RDDs.

    The first call starts the engine, with the `master`, `memory` and `warehouse` that the command line would take. It
    also makes `SparkSession.builder` and `SparkContext` use that engine. Later calls give the same session.
    """
    from fatwood import launcher

    global _server
    if _server is None and not launcher.is_installed():
        launcher.check_packages()
        _server = _start_server({"--master": master, "--memory": memory, "--warehouse": warehouse})
        assert _server.stdout is not None
        url = _server.stdout.readline().strip()
        if not url:
            _server = None
            raise RuntimeError("fatwood could not start, and has said why on standard error")
        launcher.install(url, {"spark.master": master} if master else {}, is_master_fixed=master is not None)

    from pyspark.sql import SparkSession

    return SparkSession.builder.config(map=dict(conf or {})).getOrCreate()


def _start_server(flags: dict[str, str | None]) -> subprocess.Popen[str]:
    program = shutil.which("fatwood", path=sysconfig.get_path("scripts")) or shutil.which("fatwood")
    if program is None:
        raise RuntimeError("the command fatwood is not on the PATH")
    command = [program, "serve", "--private", "--listen", "127.0.0.1:0"]
    command += [f"{flag}={value}" for flag, value in flags.items() if value is not None]
    # In a session of its own, it is spared the interrupts that a notebook sends to stop a cell.
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True)
