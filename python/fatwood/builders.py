"""`SparkSession.builder` on the engine. A session is one of Spark Connect's, and has a `SparkContext` too."""

import os
import sys
import urllib.parse
import warnings
from typing import Any

from pyspark import RDD, SparkConf, SparkContext
from pyspark.sql import SparkSession, SQLContext

from fatwood.handles import refuse
from fatwood.patching import replaces


def install() -> None:
    builder = SparkSession.Builder
    get_or_create, create, stop = builder.getOrCreate, builder.create, SparkContext.stop

    @replaces(builder)
    def getOrCreate(self: Any) -> Any:
        return get_or_create(self) if is_for_another_server(self._options) else builder_for(self._options).getOrCreate()

    @replaces(builder, "create")
    def create_another(self: Any) -> Any:
        return (
            create(self) if is_for_another_server(self._options) else builder_for(self._options, is_new=True).create()
        )

    @replaces(SparkContext, "stop")
    def stop_with_session(self: Any) -> None:
        stop(self)
        if "fatwood.dataframes" in sys.modules and (session := SparkSession.getActiveSession()) is not None:
            session.stop()

    @replaces(RDD)
    def toDF(self: Any, schema: Any = None, sampleRatio: float | None = None) -> Any:
        """The DataFrame of this RDD's rows, as `SparkSession.createDataFrame` makes it."""
        return SparkSession.builder.getOrCreate().createDataFrame(self, schema, sampleRatio)

    # Older programs write `SparkSession(sc)` and `SQLContext(sc)`.
    SparkSession.__new__ = lambda cls, *context, **options: SparkSession.builder.getOrCreate()

    @replaces(SQLContext)
    def __init__(self: Any, sparkContext: Any, sparkSession: Any = None, jsqlContext: object = None) -> None:
        self._sc = sparkContext
        self.sparkSession = sparkSession or SparkSession.builder.getOrCreate()

    from pyspark.streaming import StreamingContext

    StreamingContext.__init__ = lambda *arguments, **options: refuse("streaming")


def is_for_another_server(options: dict[str, str]) -> bool:
    return options.get("spark.remote", os.environ.get("SPARK_REMOTE", "")).startswith("sc://")


def builder_for(options: dict[str, str], is_new: bool = False) -> Any:
    """Spark Connect's builder for a session on the engine, which is started if it is not running."""
    options = {key: value for key, value in options.items() if key != "spark.api.mode" and value is not None}
    if "spark.remote" in options:
        options["spark.master"] = options.pop("spark.remote")
    context = SparkContext.getOrCreate(SparkConf().setAll(list(options.items())))

    # These take long to import, and a program that has only RDDs never needs them.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        from pyspark.sql.connect.client import DefaultChannelBuilder
        from pyspark.sql.connect.session import SparkSession as ConnectSession

        from fatwood import dataframes
    dataframes.install()

    gateway = context._jsc.gateway
    url = f"sc://{gateway.address}/;authorization={urllib.parse.quote(gateway.authorization)}"
    # A proxy would see the token.
    channel = DefaultChannelBuilder(url, [("grpc.enable_http_proxy", 0)])
    if is_new or ConnectSession.getActiveSession() is None:
        options = dict(context.getConf().getAll()) | options
    return ConnectSession.builder.channelBuilder(channel).config(map=options)
