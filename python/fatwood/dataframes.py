"""What classic Spark's sessions and DataFrames have, and Spark Connect's lack: the way to RDDs and back."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from pyspark import RDD, SparkContext
from pyspark.errors import PySparkValueError
from pyspark.sql import SparkSession as ClassicSession
from pyspark.sql import functions, types
from pyspark.sql.connect import plan
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.readwriter import DataFrameReader
from pyspark.sql.connect.session import SparkSession

from fatwood import classic
from fatwood.conversions import ROWS_IN_A_BATCH, check_whole_numbers, encoded_rows
from fatwood.handles import Handle
from fatwood.patching import replaces
from fatwood.serializers import rows_serializer

# As in Spark, so many rows are looked at for a column whose first values are null.
ROWS_TO_INFER_FROM = 100
# The protocol's number for each format that can be read from lines.
LINE_FORMATS = {"csv": 1, "json": 2, "xml": 3}


@functools.cache
def install() -> None:
    classic.install()
    create_data_frame, stop, read = SparkSession.createDataFrame, SparkSession.stop, DataFrameReader._df

    SparkSession.sparkContext = SparkSession._sc = property(lambda self: SparkContext.getOrCreate())
    DataFrame.rdd = functools.cached_property(rdd_of)
    DataFrame.rdd.__set_name__(DataFrame, "rdd")

    @replaces(SparkSession)
    def createDataFrame(
        self: Any, data: Any, schema: Any = None, samplingRatio: float | None = None, verifySchema: bool | None = None
    ) -> Any:
        if isinstance(data, RDD):
            return frame_of(self, data, schema, samplingRatio)
        if isinstance(data, list | tuple) and data:
            if isinstance(schema, str):
                schema = self._parse_ddl(schema)
            if isinstance(schema, types.StructType):
                check_whole_numbers(data, schema)
        return create_data_frame(self, data, schema)

    @replaces(SparkSession, "stop")
    def stop_with_context(self: Any) -> None:
        is_main = self is SparkSession._default_session
        stop(self)
        if is_main and SparkContext._active_spark_context is not None:
            SparkContext._active_spark_context.stop()

    # PySpark 4.0 has this method only for the JVM.
    @replaces(SparkSession)
    def newSession(self: Any) -> Any:
        return ClassicSession.builder.create()

    @replaces(DataFrame)
    def toJSON(self: Any, use_unicode: bool = True) -> Any:
        texts = self.select(functions.to_json(functions.struct("*"))).rdd
        return texts.map(lambda row: row[0] if use_unicode else row[0].encode())

    # A missing path or table is an error at once, as programs expect, and files are listed only then.
    @replaces(DataFrameReader)
    def _df(self: Any, source: Any) -> Any:
        rows = read(self, source)
        _ = rows.schema
        return rows

    for name in LINE_FORMATS:
        read_lines_too(name)


def read_lines_too(name: str) -> None:
    """Makes the reader's method `name` take an RDD of lines in the place of a path."""
    read_paths = getattr(DataFrameReader, name)

    @replaces(DataFrameReader, name)
    def read(self: Any, path: Any, schema: Any = None, *more: Any, **options: Any) -> Any:
        if not isinstance(path, RDD):
            return read_paths(self, path, schema, *more, **options)
        self._set_opts(schema=schema, **options)
        lines = frame_of(self._client, path.map(as_text), types.StringType(), None)
        return self._df(ParsedLines(lines._plan, LINE_FORMATS[name], self._schema, dict(self._options)))


def as_text(line: object) -> str:
    return line.decode() if isinstance(line, bytes) else str(line)


class ParsedLines(plan.LogicalPlan):  # type: ignore[misc]
    """The relation `Parse`, for which PySpark 4.0 has no class."""

    def __init__(self, lines: Any, number: int, schema: str | None, options: dict[str, str]) -> None:
        super().__init__(lines)
        self._number = number
        self._schema = schema
        self._options = options

    def plan(self, session: Any) -> Any:
        from pyspark.sql.connect.types import pyspark_types_to_proto_types

        relation = self._create_proto_relation()
        relation.parse.input.CopyFrom(self._child.plan(session))
        relation.parse.format = self._number
        relation.parse.options.update({key: value for key, value in self._options.items() if value is not None})
        if self._schema:
            columns = session._analyze(method="ddl_parse", ddl_string=self._schema).parsed
            relation.parse.schema.CopyFrom(pyspark_types_to_proto_types(columns))
        return relation


def name_of(session: Any) -> tuple[str, str]:
    return session.client._user_id or "", session.session_id


def rdd_of(rows: Any) -> Any:
    """The rows as an RDD of `Row`."""
    session = rows.sparkSession
    context = session.sparkContext
    serializer = rows_serializer(rows.schema)
    relation = rows._plan.plan(session.client).SerializeToString()
    handle = Handle(context._jsc.gateway, "DataFrameRDD", {"kind": "rows", "session": name_of(session)}, data=relation)
    return RDD(handle, context, serializer)


def frame_of(session: Any, rdd: Any, schema: Any, sampling_ratio: float | None) -> Any:
    """The DataFrame of an RDD of rows, tuples, dictionaries or objects."""
    if isinstance(schema, str):
        schema = session._parse_ddl(schema)
    if schema is None or isinstance(schema, list | tuple):
        names = list(schema or [])
        schema = inferred(rdd, list(names) or None, sampling_ratio)
        rdd = rdd.map(types._create_converter(schema))
        renamed = itertools.zip_longest(schema.fields, names[: len(schema)])
        schema = types.StructType([types.StructField(name or field.name, field.dataType) for field, name in renamed])
    elif not isinstance(schema, types.StructType):
        schema = types.StructType().add("value", schema)
        rdd = rdd.map(lambda value: (value,))

    def streams(rows: Iterable[Any]) -> Iterator[bytes]:
        rows = iter(rows)
        while batch := list(itertools.islice(rows, ROWS_IN_A_BATCH)):
            yield encoded_rows(batch, schema)

    encoded = rdd.mapPartitions(streams)
    encoded._bypass_serializer = True
    # The session is made by its first call.
    _ = session.version
    gateway = rdd.ctx._jsc.gateway
    kept = gateway.ask("to_data_frame", rdd=encoded._jrdd.number, schema=schema.json(), session=name_of(session))
    return session._create_remote_dataframe(kept)


def inferred(rdd: Any, names: list[str] | None, sampling_ratio: float | None) -> Any:
    """The schema of the first rows, or of a sample of them all."""
    if sampling_ratio is not None:
        sample = rdd if sampling_ratio >= 0.99 else rdd.sample(False, sampling_ratio)
        return sample.map(lambda row: types._infer_schema(row, names)).reduce(types._merge_type)
    schema = types._infer_schema(rdd.first(), names)
    if not types._has_nulltype(schema):
        return schema
    for row in rdd.take(ROWS_TO_INFER_FROM):
        schema = types._merge_type(schema, types._infer_schema(row, names))
        if not types._has_nulltype(schema):
            return schema
    raise PySparkValueError(errorClass="CANNOT_DETERMINE_TYPE", messageParameters={})
