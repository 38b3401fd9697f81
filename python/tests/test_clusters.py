"""Python jobs on executors, one of which is killed. `.ci/hosts` provides Ray and Slurm."""

import os
import subprocess

import pytest
from conftest import FATWOOD

beside_hosts = pytest.mark.skipif("RAY_ADDRESS" not in os.environ, reason="it needs .ci/hosts")
MASTERS = [
    "local-cluster[2,1]",
    pytest.param("ray", marks=beside_hosts),
    pytest.param("slurm[2,1]", marks=beside_hosts),
]

# A worker's parent is its executor. The shuffle's first stage has ended by the time that one is killed.
JOB = """
    import signal
    import pandas as pd
    folder = os.getcwd()
    driver = os.getppid()

    def kill_once(name, value):
        assert os.getppid() != driver
        try:
            os.mkdir(f"{folder}/{name}")
        except FileExistsError:
            return value
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)

    @F.pandas_udf("long")
    def doubled(values: pd.Series) -> pd.Series:
        return kill_once("killed", values * 2)

    if sys.argv[1] == "rdd":
        factor = sc.broadcast(2)
        sums = sc.parallelize(range(10000), 6).map(lambda n: (n % 7, n)).reduceByKey(lambda a, b: a + b, 4)
        found = sums.mapValues(lambda total: kill_once("killed", total * factor.value)).collect()
    else:
        sums = spark.range(0, 10000, 1, 6).groupBy((F.col("id") % 7).alias("key")).agg(F.sum("id").alias("total"))
        found = sums.select("key", doubled("total")).collect()
    assert sorted(map(tuple, found)) == [(key, 2 * sum(range(key, 10000, 7))) for key in range(7)], found
"""


@pytest.mark.parametrize("master", MASTERS)
@pytest.mark.parametrize("kind", ["rdd", "dataframe"])
def test_a_job_survives_a_killed_executor(jobs, master, kind):
    jobs.output(JOB, "--master", master, arguments=[kind])
    assert (jobs.folder / "killed").exists()


@beside_hosts
def test_rays_launcher_imports_nothing_from_the_working_folder(tmp_path):
    for name in ["ray", "json", "logging", "colorama"]:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('it has been imported')")
    command = [FATWOOD, "sql", "--master", "ray", "SELECT count(*) AS n FROM range(0, 9, 1, 3)"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "n\n9\n"
