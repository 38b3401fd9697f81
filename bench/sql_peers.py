"""Runs queries on one other engine, in a process of its own: `sql_peers.py ENGINE JOB QUERY...`.

It prints a line of JSON for each query. Starting the engine is not timed. Opening the query's tables is.
"""

import atexit
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import spelled
from places import HOME


@dataclass
class Job:
    threads: int
    memory: int | None
    scratch: str
    tables: dict[str, str]
    output: str | None


#: Runs a query over some tables.
Engine = Callable[[str, dict[str, str]], Iterable[Iterable[Any]]]


def kind(path: str) -> str:
    return {"gz": "csv", "jsonl": "json"}.get(extension := path.rsplit(".")[-1], extension)


def start_duckdb(job: Job) -> Engine:
    import duckdb

    connection = duckdb.connect(config={"threads": job.threads, "temp_directory": job.scratch})
    connection.execute("SET enable_progress_bar = false; SET autoinstall_known_extensions = false")
    connection.execute("SET default_null_order = 'NULLS_FIRST_ON_ASC_LAST_ON_DESC'")
    connection.execute("SET TimeZone = 'UTC'")
    if job.memory:
        connection.execute(f"SET memory_limit = '{job.memory}MB'")

    def run(query: str, tables: dict[str, str]) -> Iterable[Iterable[Any]]:
        for name, path in tables.items():
            getattr(connection, f"read_{kind(path)}")(path).create_view(name)
        if job.output:
            connection.sql(query).write_parquet(job.output)
            return []
        return list(connection.execute(query.replace("`", '"')).fetchall())

    return run


def start_polars(job: Job) -> Engine:
    os.environ["POLARS_MAX_THREADS"] = str(job.threads)
    import polars

    def scan(path: str) -> Any:
        if kind(path) == "xlsx":
            return polars.read_excel(path).lazy()
        return getattr(polars, f"scan_{kind(path).replace('json', 'ndjson')}")(path)

    def run(query: str, tables: dict[str, str]) -> Iterable[Iterable[Any]]:
        result = polars.SQLContext({name: scan(path) for name, path in tables.items()}).execute(query)
        if job.output:
            result.sink_parquet(job.output, compression="snappy")
            return []
        return list(result.collect(engine="streaming").rows())

    return run


def start_pyarrow(job: Job) -> Engine:
    """pyarrow reads whole ORC files, and has no SQL. DuckDB answers the query from what it has read."""
    import duckdb
    import pyarrow.orc

    pyarrow.set_cpu_count(job.threads)
    connection = duckdb.connect(config={"threads": job.threads})

    def run(query: str, tables: dict[str, str]) -> Iterable[Iterable[Any]]:
        for name, path in tables.items():
            connection.register(name, pyarrow.orc.read_table(path))
        return list(connection.execute(query).fetchall())

    return run


def start_datafusion(job: Job) -> Engine:
    os.environ["TOKIO_WORKER_THREADS"] = str(job.threads)
    import datafusion

    runtime = datafusion.RuntimeEnvBuilder().with_temp_file_path(job.scratch)
    if job.memory:
        runtime = runtime.with_fair_spill_pool(job.memory * 1_000_000)
    session = datafusion.SessionContext(datafusion.SessionConfig().with_target_partitions(job.threads), runtime)

    def run(query: str, tables: dict[str, str]) -> Iterable[Iterable[Any]]:
        for name, path in tables.items():
            session.deregister_table(name)
            options = {"file_compression_type": "gzip"} if path.endswith(".gz") else {}
            getattr(session, f"register_{kind(path)}")(name, path, file_extension=Path(path).suffix, **options)
        if job.output:
            session.sql(query).write_parquet(job.output, compression="snappy")
            return []
        return [row.values() for row in session.sql(query).to_pylist()]

    return run


def start_spark(job: Job) -> Engine:
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.sql import SparkSession

    settings: dict[str, Any] = {
        "spark.driver.memory": "8g",
        "spark.local.dir": job.scratch,
        "spark.sql.warehouse.dir": job.scratch,
        "spark.sql.shuffle.partitions": job.threads * 8,
        "spark.ui.enabled": "false",
    }
    return through(SparkSession.builder.master(f"local[{job.threads}]").config(map=settings).getOrCreate())


def start_sail(job: Job) -> Engine:
    os.environ |= {f"SAIL_TELEMETRY__EXPORT_{kind}": "false" for kind in ("TRACES", "METRICS", "LOGS")}
    os.environ |= {"SAIL_EXECUTION__DEFAULT_PARALLELISM": str(job.threads), "TOKIO_WORKER_THREADS": str(job.threads)}
    sys.path.insert(0, str(HOME / "sail-client"))
    from pysail.spark import SparkConnectServer
    from pyspark.sql import SparkSession

    server = SparkConnectServer("127.0.0.1", 0)
    server.start(background=True)
    atexit.register(server.stop)
    return through(SparkSession.builder.remote("sc://{}:{}".format(*server.listening_address)).getOrCreate())


def through(spark: Any) -> Engine:
    def run(query: str, tables: dict[str, str]) -> Iterable[Iterable[Any]]:
        for name, path in tables.items():
            is_csv = path.endswith(".csv")
            frame = spark.read.csv(path, header=True, inferSchema=True) if is_csv else spark.read.parquet(path)
            frame.createOrReplaceTempView(name)
        return list(spark.sql(query).collect())

    return run


def peak_bytes() -> int:
    """Of this process and its children, among which is Spark's JVM."""
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    statuses = "".join(Path(f"/proc/{process}/status").read_text() for process in ["self", *children])
    return sum(int(kilobytes) * 1024 for kilobytes in re.findall(r"VmHWM:\s*(\d+)", statuses))


def main(name: str, settings: str, *queries: str) -> None:
    job = Job(**json.loads(settings))
    engine: Engine = globals()[f"start_{name}"](job)
    for query in queries:
        tables = {table: path for table, path in job.tables.items() if re.search(rf"\b{table}\b", query)}
        started = time.perf_counter()
        try:
            result = engine(query, tables)
        except Exception as error:  # noqa: BLE001 - each engine has errors of its own, and all are reported
            print(json.dumps({"error": str(error)[:500]}))
            continue
        seconds = time.perf_counter() - started
        rows = [list(map(spelled, row)) for row in result]
        print(json.dumps({"seconds": seconds, "peak_bytes": peak_bytes(), "rows": rows}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
