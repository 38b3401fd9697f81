"""Running the command line, and measuring what it took."""

import resource
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measure import run
from places import HOME


@dataclass
class Cost:
    """What one command took, and what it printed."""

    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: str


@dataclass
class Program:
    path: str
    #: A command that runs for longer than this many seconds fails.
    patience: int

    def run(self, *arguments: str | Path) -> Cost:
        """Runs one command, such as `sql` with its flags."""
        before = _cpu_seconds_of_children()
        seconds, peak_bytes, output = run(["timeout", str(self.patience), self.path, *arguments])
        return Cost(seconds, _cpu_seconds_of_children() - before, peak_bytes / 1e6, output)

    def sql(self, script: str, *flags: str) -> Cost:
        """Runs a script from a file, since it may be too long for an argument."""
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            file = Path(scratch) / "script.sql"
            file.write_text(script)
            return self.run("sql", "--file", file, "--local-dir", scratch, *flags)


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
