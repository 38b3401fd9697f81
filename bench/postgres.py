"""Times reading a table from PostgreSQL into a file, beside COPY to a file with psql.

    python bench/postgres.py target/release/fatwood

It starts a server of its own on loopback, from Debian's package postgresql, and checks what fatwood has written.
"""

import argparse
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TABLE = """
CREATE TABLE orders AS SELECT
    n AS id,
    (n * 7919 % 1000000)::int AS customer,
    (n * 31 % 10000000 / 100.0)::numeric(12, 2) AS amount,
    n % 1000 / 7.0::float8 AS weight,
    n % 3 = 0 AS is_paid,
    date '2020-01-01' + (n % 2000)::int AS due,
    timestamptz '2020-01-01 00:00+00' + n * interval '1 second' AS placed,
    (ARRAY['open', 'shipped', 'returned'])[n % 3 + 1] AS status,
    md5(n::text) AS note
FROM generate_series(1, {rows}::bigint) n
"""
TOTALS = "SELECT count(*), sum(id), sum(amount), max(due), min(note) FROM {source}"

# The user's own settings for PostgreSQL must not lead the clients elsewhere.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("PG")}


def program(name: str) -> str:
    return str(max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}")))


def run(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT).stdout


@contextmanager
def server() -> Iterator[str]:
    """Gives the URL of a new server."""
    with tempfile.TemporaryDirectory() as folder:
        as_owner = ["env", "-C", folder]
        if os.getuid() == 0:
            shutil.chown(folder, "postgres")
            as_owner += ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        password = os.urandom(12).hex()
        Path(folder, "password").write_text(password)
        login = ["--username=bench", "--pwfile=password", "--auth=scram-sha-256"]
        run(*as_owner, program("initdb"), "--no-sync", "--encoding=UTF8", "--locale=C.UTF-8", *login, "data")

        control = [*as_owner, program("pg_ctl"), "-D", "data"]
        settings = f"-h 127.0.0.1 -p {port} -k {folder} -F -c wal_level=minimal -c max_wal_senders=0"
        run(*control, "start", "-l", "log", "-o", settings)
        try:
            yield f"postgres://bench:{password}@127.0.0.1:{port}/postgres"
        finally:
            run(*control, "stop", "-m", "immediate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fatwood", help="the binary")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()

    with server() as url, tempfile.TemporaryDirectory() as folder:
        psql = [program("psql"), url, "-XAtq", "-F,", "-c"]
        run(*psql, TABLE.format(rows=arguments.rows))
        run(*psql, "VACUUM (FREEZE, ANALYZE) orders")
        expected = run(*psql, TOTALS.format(source="orders")).strip()

        read = [arguments.fatwood, "sql", f"SELECT * FROM '{url}?table=orders'", "--output"]
        # The name, the file that is written, and the command.
        contenders = [
            ("psql, CSV", "psql.csv", [*psql, f"\\copy orders TO '{folder}/psql.csv' (FORMAT csv)"]),
            ("psql, binary", "psql.bin", [*psql, f"\\copy orders TO '{folder}/psql.bin' (FORMAT binary)"]),
            ("fatwood, CSV", "orders.csv", [*read, f"{folder}/orders.csv"]),
            ("fatwood, Parquet", "orders.parquet", [*read, f"{folder}/orders.parquet"]),
        ]
        seconds: dict[str, list[float]] = {name: [] for name, _, _ in contenders}
        for _ in range(arguments.runs):
            for name, file, command in contenders:
                start = time.perf_counter()
                run(*command)
                seconds[name].append(time.perf_counter() - start)
                path = Path(folder, file)
                if path.suffix == ".parquet":
                    totals = run(arguments.fatwood, "sql", TOTALS.format(source=f"'{path}'")).splitlines()[-1]
                    if totals != expected:
                        raise SystemExit(f"fatwood's totals are {totals}, and the server's {expected}")
                path.unlink()

    baseline = statistics.median(seconds["psql, CSV"])
    for name, times in seconds.items():
        median = statistics.median(times)
        print(f"{name:<18}{median:7.2f} s{median / baseline:7.2f} times psql's CSV")


if __name__ == "__main__":
    main()
