"""Running a program, and what a run of a workload yields."""

import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

Rows = list[list[str]]

#: What follows it runs with no network but its own loopback.
OFFLINE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


@dataclass
class Measured:
    """One step of a workload on one engine."""

    seconds: float
    peak_bytes: int
    rows: Rows


class Failed(Exception):
    """An engine could not run a step."""


def run(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> tuple[float, int, str]:
    """The wall time, the peak resident memory and the output of a program.

    GNU time starts it, since a child of this process would inherit this process's peak.
    """
    with tempfile.NamedTemporaryFile("r") as peak:
        started = time.perf_counter()
        ended = subprocess.run(
            ["time", "-f", "%M", "-o", peak.name, *command], capture_output=True, text=True, env=env, check=False
        )
        seconds = time.perf_counter() - started
        if ended.returncode != 0:
            raise Failed(ended.stderr.strip()[-500:])
        return seconds, int(peak.read()) * 1024, ended.stdout


def spelled(cell: object) -> str:
    """A peer's value as fatwood's CSV has it."""
    if cell is None:
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    return cell.isoformat() if isinstance(cell, datetime) else str(cell)


def same_rows(found: Rows, expected: Rows) -> bool:
    """Fractions may differ by one part in a million, or by one in their sixth place."""

    def same(a: str, b: str) -> bool:
        try:
            return a == b or ("." in a + b and abs(float(a) - float(b)) <= 1e-6 * max(abs(float(b)), 1))
        except ValueError:
            return False

    return len(found) == len(expected) and all(
        len(a) == len(b) and all(map(same, a, b)) for a, b in zip(found, expected, strict=True)
    )
