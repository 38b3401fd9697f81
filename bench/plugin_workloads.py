"""A format that the stock program loads, beside the same one linked into a program."""

import csv
import functools
import subprocess
from dataclasses import dataclass

import data
import sql_workloads
from measure import Failed, Measured, run
from places import RELEASE, SOURCE

QUERY = "SELECT count(*), sum(length(sequence)), min(quality), max(id) FROM reads"


@functools.cache
def _library() -> str:
    target, manifest = RELEASE.parent / "plugins", SOURCE.parent / "examples" / "fastq-format" / "Cargo.toml"
    build = ["cargo", "build", "--quiet", "--locked", "--release", f"--manifest-path={manifest}"]
    subprocess.run([*build, f"--target-dir={target}"], check=True)
    return str(target / "release" / "libfastq_format.so")


@dataclass
class LoadedPlugin:
    peers: tuple[str, ...] = ("linked",)

    def run(self, engine: str, threads: int) -> list[Measured | Failed]:
        sql_workloads.build()
        sql_workloads.build("linked")
        linked, stock = [f"{RELEASE}/examples/linked", "sql"], [f"{RELEASE}/fatwood", "sql", "--plugin", _library()]
        arguments = [f"--master=local[{threads}]", f"--table=reads={data.reads()}", QUERY]
        try:
            seconds, peak_bytes, text = run([*(linked if engine == "linked" else stock), *arguments])
        except Failed as failure:
            return [failure]
        return [Measured(seconds, peak_bytes, list(csv.reader(text.splitlines()))[1:])]


WORKLOADS = {"loaded-plugin": LoadedPlugin()}
