"""`fatwood submit`: its flags, its output, and how a job ends."""

import os
import signal
import subprocess
import sys
import zipfile

import pytest
from conftest import is_running, wait_for

SLEEPING = """
    def sleep(number):
        open(f"worker-{os.getpid()}", "w").close()
        time.sleep(600)
        return number
"""
ACTIONS = ["sc.parallelize([1], 1).map(sleep).collect()", "spark.range(1).select(F.udf(sleep)('id')).collect()"]


def test_rdds_and_dataframes_mix(jobs):
    output = jobs.output("""
        numbers = sc.parallelize(range(1, 50000), 5)
        shifted = numbers.map(lambda x: x + 60000).map(lambda x: x + 20000)
        print(shifted.toDebugString().decode())
        print(shifted.take(5))
        rows = spark.range(1000).toDF("n")
        sums = rows.rdd.map(lambda row: (row.n % 2, row.n)).reduceByKey(lambda a, b: a + b)
        print(sums.toDF(["k", "sum"]).toPandas().sort_values("k").values.tolist())
    """)
    first, second, taken, sums = output.splitlines()
    assert first.startswith("(5) PythonRDD")
    assert "ParallelCollectionRDD" in second and "job.py:6" in second
    assert taken == "[80001, 80002, 80003, 80004, 80005]"
    assert sums == f"[[0, {sum(range(0, 1000, 2))}], [1, {sum(range(1, 1000, 2))}]]"


def test_arguments_settings_and_the_exit_status_are_passed_on(jobs):
    source = """
        print(sys.argv[1:], spark.conf.get("my.own"), spark.conf.get("spark.sql.session.timeZone"), sc.appName)
        print("a complaint", file=sys.stderr)
        sys.exit(7)
    """
    flags = ["--conf", "my.own=a=b", "--conf", "spark.sql.session.timeZone=Asia/Tokyo", "--name", "nightly"]
    job = jobs.run(source, *flags, arguments=["--master", "x"])
    assert (job.returncode, job.stdout) == (7, "['--master', 'x'] a=b Asia/Tokyo nightly\n")
    assert job.stderr == "a complaint\n"


def test_workers_import_the_py_files(jobs, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("modules")
    (elsewhere / "plain.py").write_text("def twice(x): return 2 * x")
    with zipfile.ZipFile(elsewhere / "packed.zip", "w") as archive:
        archive.writestr("packed/__init__.py", "def less(x): return x - 1")
    source = """
        import packed, plain
        print(sc.parallelize([4]).map(plain.twice).map(packed.less).collect())
        print(spark.range(5, 6).select(F.udf(plain.twice, "long")("id")).first()[0])
    """
    assert jobs.output(source, "--py-files", f"{elsewhere}/plain.py,{elsewhere}/packed.zip") == "[7]\n10\n"


def test_a_missing_package_is_named_with_its_command(jobs):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", jobs.folder / "bare"], check=True)
    python = jobs.folder / "bare/bin/python"
    job = jobs.run("", PYSPARK_PYTHON=str(python))
    assert job.returncode == 1
    assert f"{python} -m pip install 'pyspark[connect]'" in job.stderr


@pytest.mark.parametrize("action", ACTIONS)
def test_a_failure_shows_the_users_traceback(jobs, action):
    source = f"""
        def sleep(number):
            return {{}}["absent"]
        {action}
    """
    job = jobs.run(source)
    assert job.returncode == 1
    assert 'job.py", line 7, in sleep' in job.stderr
    assert "KeyError: 'absent'" in job.stderr


@pytest.mark.parametrize("action", ACTIONS)
def test_a_worker_that_dies_is_a_failed_attempt(jobs, action):
    source = f"""
        def sleep(number):
            if not os.path.exists("died"):
                open("died", "w").close()
                os._exit(9)
            return "alive"
        print({action})
    """
    assert "alive" in jobs.output(source)
    assert (jobs.folder / "died").exists()


@pytest.mark.parametrize("action", ACTIONS)
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_no_worker_outlives_an_interrupted_or_killed_job(jobs, action, number, status):
    with jobs.start(f"{SLEEPING}\n    {action}") as job:
        wait_for(lambda: list(jobs.folder.glob("worker-*")))
        os.kill(job.pid, number)
        assert job.wait(30) == status
    [worker] = jobs.folder.glob("worker-*")
    wait_for(lambda: not is_running(worker.name.removeprefix("worker-")), 10)


def test_what_is_lacking_fails_by_name(jobs):
    output = jobs.output("""
        from pyspark.mllib.feature import StandardScaler
        from pyspark.ml.feature import Tokenizer
        for attempt in [
            lambda: spark.readStream.format("rate").load().schema,
            lambda: StandardScaler().fit(sc.parallelize([[1.0]])),
            lambda: Tokenizer(inputCol="id").transform(spark.range(1)).collect(),
            lambda: sc._jvm.org.apache.hadoop.fs.Path,
        ]:
            try:
                attempt()
            except Exception as error:
                print(str(error).splitlines()[0])
    """)
    streaming, old, new, jvm = output.splitlines()
    assert "not supported: streaming" in streaming
    assert "not supported: MLlib" in old and "not supported: MLlib" in new
    assert "no JVM classes" in jvm


def test_files_broadcasts_and_accumulators(jobs):
    (jobs.folder / "words.txt").write_text("oak elm\n\nash oak\n" * 1000)
    jobs.output("""
        lengths = sc.broadcast({"oak": 1, "elm": 2, "ash": 3})
        blank = sc.accumulator(0)

        def words(line):
            blank.add(not line)
            return line.split()

        found = sc.textFile("words.txt", 3).flatMap(words).cache()
        totals = found.map(lambda word: (word, lengths.value[word])).reduceByKey(lambda a, b: a + b).sortByKey()
        assert totals.collect() == [("ash", 3000), ("elm", 2000), ("oak", 2000)]
        assert (found.count(), blank.value) == (4000, 1000)
        totals.saveAsTextFile("totals")
        assert sc.textFile("totals").collect() == [str(pair) for pair in totals.collect()]
    """)


def test_a_stop_iteration_loses_no_records(jobs):
    job = jobs.run("print(sc.parallelize(range(5), 1).map(lambda x: next(iter(range(x, 3)))).collect())")
    assert job.returncode == 1
    assert "has raised StopIteration" in job.stderr


def test_a_programs_sessions_share_only_the_global_views(jobs):
    jobs.output("""
        spark.range(1).createTempView("own")
        spark.range(2).createGlobalTempView("early")
        other = spark.newSession()
        assert not other.catalog.tableExists("own")
        assert other.table("global_temp.early").count() == 2
        other.sql("CREATE OR REPLACE GLOBAL TEMP VIEW early AS SELECT * FROM range(3)")
        assert spark.table("global_temp.early").count() == 3
    """)


def test_rows_of_a_dataframe_can_be_spilled(jobs):
    source = """
        rows = spark.range(60000).selectExpr("id % 20000", "id").rdd
        assert rows.groupByKey(2).mapValues(sum).values().sum() == sum(range(60000))
    """
    jobs.output(source, "--conf", "spark.python.worker.memory=1m")


def test_the_first_rows_are_those_of_the_whole_result(jobs):
    jobs.output("""
        rows = spark.range(0, 10, 1, 5).select(F.spark_partition_id(), F.rand(1))
        assert rows.take(6) == rows.collect()[:6]
        assert [row[0] for row in rows.take(6)] == [0, 0, 1, 1, 2, 2]
    """)


def test_a_function_keeps_the_values_that_it_was_applied_with(jobs):
    output = jobs.output("""
        rows = spark.range(1, 2)
        for factor in (10, 100):
            shared = sc.broadcast(factor // 10)
            rows = rows.withColumn(f"x{factor}", F.udf(lambda x: x * factor + shared.value, "long")("id"))
        sc.range(1).count()
        print(*rows.first())
    """)
    assert output == "1 11 110\n"


def test_lone_values_empty_subsets_and_fractions_are_taken_as_in_classic_spark(jobs):
    output = jobs.output("""
        rows = spark.createDataFrame([(1, None), (None, "a")], "n INT, s STRING")
        print(*rows.fillna({"s": 0}).first())
        print(*rows.fillna(7, []).replace(1, 2, []).dropna(subset=[]).collect())
        print(rows.dropDuplicates([]).count(), rows.na.drop("all", subset=[]).count())
        try:
            spark.createDataFrame([(1.9,)], "x LONG")
        except TypeError as error:
            print(error)
    """)
    assert output.splitlines() == [
        "1 0",
        "Row(n=1, s=None) Row(n=None, s='a')",
        "1 0",
        "the column x has the type bigint, and got 1.9",
    ]
