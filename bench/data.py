"""The input files, made once and kept outside the repository."""

import random
import shutil
import string
import subprocess
from collections.abc import Callable
from pathlib import Path

from places import DATA


def made(name: str, make: Callable[[Path], object]) -> Path:
    """A folder that `make` has filled. It is read once, so that every engine finds it in the page cache."""
    folder, partial = DATA / name, DATA / f"{name}.partial"
    if not folder.exists():
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        make(partial)
        partial.rename(folder)
    subprocess.run(["find", folder, "-type", "f", "-exec", "cat", "{}", "+"], stdout=subprocess.DEVNULL, check=True)
    return folder


def tpch(scale: int, kind: str, *options: str) -> dict[str, str]:
    """The path of each TPC-H table."""
    command = ["tpchgen-cli", kind, "-s", str(scale), *options, "--output-dir"]
    folder = made(f"tpch-{scale}-{kind}", lambda partial: subprocess.run([*command, partial], check=True))
    return {file.stem: str(file) for file in folder.iterdir()}


def tpcds() -> dict[str, str]:
    """The path of each TPC-DS table, at scale 1."""
    command = ["tpcgen-cli", "tpcds", "parquet", "-s", "1", "--output-dir"]
    folder = made("tpcds-1", lambda partial: subprocess.run([*command, partial], check=True))
    return {file.stem: str(file) for file in folder.iterdir()}


def generated(name: str, queries: dict[str, str]) -> dict[str, str]:
    """A Parquet file for each table, of the rows that DuckDB gives for its query."""

    def make(folder: Path) -> None:
        import duckdb

        duckdb.execute("SET enable_progress_bar = false")
        for table, query in queries.items():
            duckdb.sql(query).write_parquet(str(folder / f"{table}.parquet"))

    return {file.stem: str(file) for file in made(name, make).iterdir()}


def lineitem_text(extension: str) -> dict[str, str]:
    """TPC-H's largest table at scale 1, as `csv.gz` or `jsonl`."""

    def make(folder: Path) -> None:
        import duckdb

        source = tpch(1, "csv", "--tables", "lineitem")["lineitem"]
        duckdb.execute("SET enable_progress_bar = false")
        duckdb.execute(f"COPY (FROM read_csv(?)) TO '{folder}/lineitem.{extension}'", [source])

    return {"lineitem": str(made(f"lineitem-{extension}", make) / f"lineitem.{extension}")}


def flights() -> str:
    """A Parquet file of 10 million rows, with two texts and a number in each."""
    rows = """SELECT 'country ' || hash(i) % 200 AS origin, 'country ' || hash(i, 1) % 200 AS destination,
                (hash(i, 2) % 1000)::BIGINT AS seats FROM range(10000000) AS t(i)"""
    return generated("flights", {"flights": rows})["flights"]


def words() -> str:
    """1 GiB of lines of twelve words, from 100,000 with Zipf's frequencies. It is 32 MiB of them, repeated."""

    def make(folder: Path) -> None:
        chance = random.Random(1)
        known = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(100_000)]
        drawn = chance.choices(known, [1 / rank for rank in range(1, len(known) + 1)], k=8_000_000)
        text = "\n".join(" ".join(drawn[start : start + 12]) for start in range(0, len(drawn), 12))
        (folder / "words.txt").write_text((text[: (32 << 20) - 1] + "\n") * 32)

    return str(made("words", make) / "words.txt")


def small_files() -> str:
    """A glob of 50,000 CSV files with twenty rows each."""

    def make(folder: Path) -> None:
        chance = random.Random(1)
        for number in range(50_000):
            rows = (f"{number},2026-01-{day:02},{chance.randrange(1000)}\n" for day in range(1, 21))
            (folder / f"sensor-{number}.csv").write_text("sensor,day,value\n" + "".join(rows))

    return f"{made('small-files', make)}/*.csv"


def reads() -> str:
    """A FASTQ file of 2.6 GB, with 8 million reads of 150 bases. It is 20,000 of them, repeated."""

    def make(folder: Path) -> None:
        chance = random.Random(1)
        texts = (["".join(chance.choices(letters, k=150)) for letters in ("ACGT", "+5?@FI")] for _ in range(20_000))
        block = "".join(
            f"@run.{number} lane 1\n{bases}\n+\n{quality}\n" for number, (bases, quality) in enumerate(texts)
        )
        with (folder / "reads.fastq").open("w") as file:
            file.writelines([block] * 400)

    return str(made("reads", make) / "reads.fastq")
