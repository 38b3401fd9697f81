"""Runs each operator that holds rows on ten times its memory budget, with few threads and with many."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import Failed
from places import HOME

from .program import Cost, Program

THREADS = (2, 64)
#: A different text of 100 bytes for each `id`.
TEXT = "lpad(string(id), 100, 'x')"
COLUMNS = 5000

#: Runs a job over so many bytes, with these flags.
Job = Callable[[Program, int, list[str]], Cost]


def _query(row_bytes: int, template: str) -> Job:
    """In `template`, `{rows}` is a table of as many `id`s as make the job's bytes, and `{count}` is their number."""

    def run(program: Program, size: int, flags: list[str]) -> Cost:
        count = size // row_bytes
        return program.sql(template.format(rows=f"range({count})", count=count, text=TEXT), *flags)

    return run


@functools.cache
def _wide_folder(size: int) -> tempfile.TemporaryDirectory[str]:
    """A folder with `wide.csv`, whose numbers take `size` bytes in memory."""
    folder = tempfile.TemporaryDirectory(dir=HOME)
    lines = [",".join(str((row + 7) * column % 1009) for column in range(COLUMNS)) + "\n" for row in range(100)]
    with open(f"{folder.name}/wide.csv", "w") as file:
        file.write(",".join(f"c{column}" for column in range(COLUMNS)) + "\n")
        for _ in range(size // (8 * COLUMNS * len(lines))):
            file.writelines(lines)
    return folder


def _wide(source: str, target: str) -> Job:
    """Converts the wide table from one format to another."""

    def run(program: Program, size: int, flags: list[str]) -> Cost:
        folder = Path(_wide_folder(size).name)
        if not (folder / source).exists():
            program.run("run", folder / "wide.csv", "-o", folder / source)
        return program.run("run", folder / source, "-o", folder / target, "--overwrite", "--local-dir", folder, *flags)

    return run


JOBS: dict[str, Job] = {
    "sort": _query(124, "SELECT count(*), sum(n) FROM (SELECT {text} t, id % 7 n FROM {rows} ORDER BY t OFFSET 1)"),
    "group by": _query(124, "SELECT count(*), sum(n) FROM (SELECT count(*) n FROM {rows} GROUP BY {text})"),
    "join": _query(124, "SELECT count(*) FROM (SELECT {text} t FROM {rows}) JOIN {rows} ON t = {text}"),
    "several count(DISTINCT)": _query(124, "SELECT count(DISTINCT id), count(DISTINCT {text}) FROM {rows}"),
    "window partition": _query(
        124, "SELECT sum(n), max(t) FROM (SELECT {text} t, ntile(10) OVER (ORDER BY id DESC) n FROM {rows})"
    ),
    "median and percentiles": _query(8, "SELECT median(id), percentile(id, array(0.1, 0.9)) FROM {rows}"),
    "medians of groups": _query(16, "SELECT id % 3, median(id) FROM {rows} GROUP BY 1 ORDER BY 1"),
    "mode": _query(116, "SELECT mode(lpad(string(id % ({count} - 1)), 100, 'x')) FROM {rows}"),
    "NOT IN": _query(116, "SELECT count(*) FROM {rows} WHERE {text} NOT IN (SELECT nullif({text}, '') FROM {rows})"),
    "join without keys": _query(
        124,
        """SELECT count(*), max(t) FROM (SELECT id, {text} t FROM {rows}) a
           FULL JOIN (SELECT id * 1000 AS id FROM range(1000)) b ON a.id BETWEEN b.id AND b.id + 2""",
    ),
    "recursive query": _query(
        10 * 128,
        """WITH RECURSIVE r(n, t) AS (SELECT 1, {text} FROM {rows} UNION ALL SELECT n + 1, t FROM r WHERE n < 10)
           SELECT count(*), max(t) FROM r""",
    ),
    "explode": _query(
        8 * 100_000, "SELECT count(*), sum(n) FROM (SELECT explode(sequence(id, id + 99999)) n FROM {rows})"
    ),
    "lpad": _query(
        500_000, "SELECT sum(length(t)), max(right(t, 9)) FROM (SELECT lpad(id, 500000, 'x') t FROM {rows})"
    ),
    "wide CSV to Parquet": _wide("wide.csv", "copy.parquet"),
    "wide Parquet to CSV": _wide("wide.parquet", "copy.csv"),
}


def _figures(job: Job, program: Program, budget: int, threads: int) -> str:
    """The job's seconds without the budget and with it, their ratio, and its peak with the budget."""
    flags = ["--master", f"local[{threads}]"]
    unlimited = job(program, 10 * budget, flags)
    limited = job(program, 10 * budget, [*flags, "--memory", str(budget)])
    if limited.output != unlimited.output:
        raise Failed("the answers differ")
    ratio = limited.seconds / unlimited.seconds
    return f"{unlimited.seconds:11.1f}{limited.seconds:9.1f}{ratio:7.1f}{limited.peak_megabytes:9.0f}"


def report(program: Program, is_chosen: Callable[[str], bool], budget: int) -> bool:
    """Prints a line for each job and number of threads, and says whether all of them ran rightly."""
    print(f"{'operator':26}{'threads':>8}{'unlimited':>11}{'limited':>9}{'ratio':>7}{'peak MB':>9}")
    is_right = True
    for name in filter(is_chosen, JOBS):
        for threads in THREADS:
            try:
                figures = _figures(JOBS[name], program, budget, threads)
            except Failed as failure:
                figures = f"  failed: {failure}"
                is_right = False
            print(f"{name:26}{threads:8}{figures}", flush=True)
    return is_right
