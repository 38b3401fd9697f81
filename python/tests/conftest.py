"""The tests run the binary that the variable FATWOOD names, with this Python for its scripts and workers."""

import contextlib
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

FATWOOD = str(Path(os.environ["FATWOOD"]).resolve())
VARIABLES = os.environ | {"PYSPARK_PYTHON": sys.executable, "TZ": "UTC"}
# PySpark looks at this to tell which kind of session its functions are for.
os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"

PRELUDE = """\
import os, sys, time
from pyspark.sql import SparkSession, functions as F
spark = SparkSession.builder.getOrCreate()
sc = spark.sparkContext
"""


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it has not happened"
        time.sleep(0.05)


def tuples(rows):
    return [tuple(row) for row in rows.collect()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Jobs:
    """Submits scripts in a folder. Each starts with the four lines of `PRELUDE`, unless it has another."""

    def __init__(self, folder):
        self.folder = folder

    def start(self, source, *flags, arguments=(), prelude=PRELUDE, **variables):
        (self.folder / "job.py").write_text(prelude + textwrap.dedent(source))
        return subprocess.Popen(
            [FATWOOD, "submit", *flags, "job.py", *arguments],
            cwd=self.folder,
            env=VARIABLES | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, source, *flags, **options):
        with self.start(source, *flags, **options) as job:
            try:
                output, errors = job.communicate(timeout=300)
            finally:
                job.kill()
        return subprocess.CompletedProcess(job.args, job.returncode, output, errors)

    def output(self, source, *flags, **options):
        job = self.run(source, *flags, **options)
        assert job.returncode == 0, job.stderr
        return job.stdout


@pytest.fixture
def jobs(tmp_path):
    return Jobs(tmp_path)


@contextlib.contextmanager
def serving(folder, *flags):
    """Runs `fatwood serve` on a free port, and yields the URL that it prints."""
    command = [FATWOOD, "serve", "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen(command, cwd=folder, env=VARIABLES, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def connect(url):
    from pyspark.sql.connect.session import SparkSession

    return SparkSession.builder.remote(url).create()


@pytest.fixture(scope="session")
def url(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server")) as url:
        yield url


@pytest.fixture
def spark(url):
    session = connect(url)
    yield session
    session.stop()
