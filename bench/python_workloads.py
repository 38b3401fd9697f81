"""The workloads that are PySpark jobs. The peer `spark` is `spark-submit`, with the same script and the same Python."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import data
import sql_workloads
from measure import OFFLINE, Failed, Measured, run, spelled
from places import HOME, RELEASE, SOURCE

TPCH = sql_workloads.WORKLOADS["tpch-10"]


@dataclass
class PythonWorkload:
    job: str
    arguments: Callable[[], list[str]]
    #: Whether the whole command is timed, and not only the job's action.
    counts_start: bool = False
    peers: tuple[str, ...] = ("spark",)

    def run(self, engine: str, threads: int) -> list[Measured | Failed]:
        """The peer `sql` is fatwood's own command. The peak is that of the largest process."""
        if engine == "sql":
            return TPCH.run("fatwood", threads)
        sql_workloads.build()
        submit: list[str | Path] = [RELEASE / "fatwood", "submit"]
        if engine == "spark":
            submit = [Path(sys.executable).with_name("spark-submit"), "--driver-memory", "8g"]
        command = [*OFFLINE, *submit, "--master", f"local[{threads}]", SOURCE / "python_job.py", self.job]
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            variables = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1", "TMPDIR": scratch}
            try:
                seconds, peak_bytes, text = run([*command, *self.arguments()], os.environ | variables)
            except Failed as failure:
                return [failure]

        steps: list[Measured | Failed] = []
        for step in (json.loads(line) for line in text.splitlines() if line.startswith("{")):
            rows = [[spelled(cell) for cell in row] for row in step["rows"]]
            steps.append(Measured(seconds if self.counts_start else step["seconds"], peak_bytes, rows))
        return steps


WORKLOADS = {
    "python-first-row": PythonWorkload("first_row", list, counts_start=True),
    "python-word-count": PythonWorkload("word_count", lambda: [data.words()]),
    "python-pandas-udf": PythonWorkload("pandas_udf", lambda: [data.flights()]),
    "python-tpch-10": PythonWorkload("queries", lambda: [json.dumps(TPCH.tables()), *TPCH.queries], peers=("sql",)),
}
