"""DataFrames, where Spark's habits differ from the engine's own."""

import pandas as pd
import pytest
from conftest import tuples
from pyspark import errors
from pyspark.sql.connect import functions as F
from pyspark.sql.connect.observation import Observation


@pytest.mark.parametrize("schema", [None, "name STRING, note STRING", "a STRING NOT NULL COMMENT 'x, y', b STRING"])
def test_csv_keeps_spaces_and_rows_of_nulls(spark, tmp_path, schema):
    (tmp_path / "rows.csv").write_text("name,note\n oak , \n,\n\nelm,tall\n")
    rows = spark.read.csv(str(tmp_path), schema, header=True)
    assert tuples(rows) == [(" oak ", " "), (None, None), ("elm", "tall")]


@pytest.mark.parametrize("options", [{"schema": "n DOUBLE, m INT"}, {"inferSchema": True}])
def test_csv_numbers_may_have_spaces(spark, tmp_path, options):
    (tmp_path / "rows.csv").write_text("n,m\n 1.5 ,2\n,\n")
    assert tuples(spark.read.csv(str(tmp_path), header=True, **options)) == [(1.5, 2), (None, None)]


def test_an_option_that_would_change_the_rows_is_not_ignored(spark, tmp_path):
    (tmp_path / "rows.csv").write_text("1\n")
    with pytest.raises(errors.UnsupportedOperationException, match="the option ignoreCorruptFiles"):
        spark.read.option("ignoreCorruptFiles", True).csv(str(tmp_path)).collect()


def test_metrics_are_those_of_the_rows_that_a_write_has_read(spark, tmp_path):
    folder = str(tmp_path / "numbers")
    spark.range(10).write.parquet(folder)
    observation = Observation()
    rows = spark.read.parquet(folder).observe(observation, F.count("*").alias("rows"), F.sum("id").alias("sum"))
    rows.where("id < 3").write.parquet(folder, mode="overwrite")
    assert observation.get == {"rows": 10, "sum": 45}


def test_a_pivots_values_take_the_columns_type(spark):
    rows = spark.createDataFrame([("1", 10), ("01", 99)], "key STRING, value INT")
    assert tuples(rows.groupBy().pivot("key", [1]).sum("value")) == [(10,)]


def test_a_struct_names_a_field_after_the_one_that_it_holds(spark):
    rows = spark.sql("SELECT named_struct('age', 80) AS tree")
    assert rows.select(F.struct(F.col("tree").age)).first()[0].asDict() == {"age": 80}


def test_a_function_gets_batches_of_the_size_that_is_set(spark):
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 4)
    size = F.pandas_udf(lambda values: pd.Series([len(values)] * len(values)), "long")
    assert tuples(spark.range(0, 6, 1, 1).select(size("id"))) == [(4,)] * 4 + [(2,)] * 2


def test_the_first_of_sorted_rows_stands_for_its_group(spark):
    rows = spark.sql("SELECT * FROM VALUES (1, 1), (1, 3), (1, 2) AS t(k, ts)").orderBy(F.desc("ts"))
    assert tuples(rows.dropDuplicates(["k"])) == [(1, 3)]
    assert tuples(rows.groupBy("k").applyInPandas(lambda group: group.head(1), rows.schema)) == [(1, 3)]


def test_values_are_filled_in_one_side_of_a_join(spark):
    left = spark.createDataFrame([(1, None)], "id INT, v INT").alias("a")
    right = spark.createDataFrame([(2, 5)], "id INT, v INT").alias("b")
    assert tuples(left.join(right, "id", "left").fillna(0, ["b.v"])) == [(1, None, 0)]


def test_draws_in_sql_stay_the_same_between_actions(spark):
    rows = spark.range(2).selectExpr("uuid() AS a").withColumn("b", F.expr("uuid()"))
    assert tuples(rows) == tuples(rows)
    assert len({value for row in tuples(rows) for value in row}) == 4


def test_a_cache_follows_a_write_to_its_folder(spark, tmp_path):
    folder = str(tmp_path / "numbers")
    spark.range(3).write.parquet(folder)
    rows = spark.read.parquet(folder).cache()
    assert rows.count() == 3
    spark.range(5).write.parquet(folder, mode="append")
    assert rows.count() == 8
