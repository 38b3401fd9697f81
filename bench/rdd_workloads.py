"""The workloads that are programs: the library's examples, beside Spark's Java API and hand-written rayon."""

import functools
import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import data
from measure import OFFLINE, Failed, Measured, run
from places import HOME, RELEASE, SOURCE


@dataclass
class RddWorkload:
    program: str
    argument: Callable[[], str]
    peers: tuple[str, ...] = ()
    memory: str = ""
    #: Whether the program's output is figures to show, in place of an answer.
    reports: bool = False

    def run(self, engine: str, threads: int) -> list[Measured | Failed]:
        """Every program may open 256 files. The peer `unlimited` is fatwood with its default budget."""
        _build()
        cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:threads]))
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            env = {**os.environ, "TMPDIR": scratch, "FATWOOD_MEMORY": self.memory if engine == "fatwood" else ""}
            name = f"rayon_{self.program}" if engine == "rayon" else self.program
            command: list[str | Path] = ["prlimit", "--nofile=256", RELEASE / "examples" / name, self.argument()]
            if engine == "spark":
                command = [*spark_peer(), self.program, self.argument(), str(threads), scratch]
            try:
                seconds, peak_bytes, text = run(
                    ["taskset", "-c", cores, *command], env | {"SPARK_LOCAL_IP": "127.0.0.1"}
                )
            except Failed as failure:
                return [failure]
        rows = [line.split() for line in text.splitlines()]
        print(text if self.reports else "", end="")
        return [Measured(float(rows.pop()[0]) if engine == "spark" else seconds, peak_bytes, rows)]


@functools.cache
def _build() -> None:
    packages = ["--package", "fatwood-core", "--package", "bench", "--no-default-features", "--features", "text"]
    subprocess.run(["cargo", "build", "--quiet", "--locked", "--release", "--examples", *packages], check=True)


@functools.cache
def spark_peer() -> list[str]:
    import pyspark

    jars, classes = Path(pyspark.__file__).parent / "jars", HOME / "spark-peer"
    subprocess.run(["javac", "-proc:none", "-cp", f"{jars}/*", "-d", classes, SOURCE / "SparkPeer.java"], check=True)
    packages = ["java.lang", "java.lang.invoke", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar"]
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in packages]
    return [*OFFLINE, "java", "-Xmx8g", "-XX:+UseParallelGC", *opens, "-cp", f"{jars}/*:{classes}", "SparkPeer"]


WORKLOADS = {
    "word-count": RddWorkload("word_count", data.words, ("rayon", "spark")),
    "sort-20m": RddWorkload("sort", lambda: "20000000", ("rayon", "spark")),
    "page-rank": RddWorkload("page_rank", lambda: "500000", ("spark",)),
    "sort-200m-256mb": RddWorkload("sort", lambda: "200000000", ("unlimited",), "256MB"),
    "distinct-keys-256mb": RddWorkload("strain", lambda: "distinct-keys", memory="256MB"),
    "hot-key-256mb": RddWorkload("strain", lambda: "hot-key", memory="256MB"),
    "wide-shuffle": RddWorkload("strain", lambda: "wide-shuffle"),
    "overheads": RddWorkload("strain", lambda: "overheads", reports=True),
}
