"""`SparkContext` on the engine."""

import os
import pickle
import re
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from pyspark import RDD, Accumulator, SparkConf, SparkContext, SparkFiles, accumulators
from pyspark.core.broadcast import BroadcastPickleRegistry
from pyspark.serializers import AutoBatchedSerializer, BatchedSerializer, CPickleSerializer, NoOpSerializer
from pyspark.traceback_utils import CallSite, first_spark_call

from fatwood import actions
from fatwood.gateway import Gateway
from fatwood.handles import Classes, Handle, WithoutJvm, refuse, union_of
from fatwood.patching import replaces
from fatwood.serializers import lines_serializer
from fatwood.services import Services, paths_in

WORKER_VARIABLE = "spark.executorEnv."
MANY_PARTITIONS = 200


def install(gateway: Gateway, defaults: dict[str, str], is_master_fixed: bool) -> None:
    """Makes each `SparkContext` use `gateway`. If `is_master_fixed`, a script's own master is ignored."""
    SparkContext._gateway = WithoutJvm()
    install_start(gateway, defaults, is_master_fixed)
    install_sources()
    install_accumulators(gateway)
    actions.install(gateway)


def install_start(gateway: Gateway, defaults: dict[str, str], is_master_fixed: bool) -> None:
    @replaces(SparkContext)
    def __init__(
        self: Any,
        master: str | None = None,
        appName: str | None = None,
        sparkHome: str | None = None,
        pyFiles: Sequence[str] | None = None,
        environment: dict[str, str] | None = None,
        batchSize: int = 0,
        serializer: Any = None,
        conf: Any = None,
        **for_the_jvm: object,
    ) -> None:
        SparkContext._assert_on_driver()
        settings = {"spark.master": "local[*]", "spark.app.name": "pyspark-shell", **defaults}
        settings.update(conf.getAll() if conf is not None else [])
        settings.update({key: value for key, value in [("spark.master", master), ("spark.app.name", appName)] if value})
        if is_master_fixed:
            settings["spark.master"] = defaults["spark.master"]
        settings.update({WORKER_VARIABLE + name: value for name, value in (environment or {}).items()})

        self._callsite = first_spark_call() or CallSite(None, None, None)
        SparkContext._ensure_initialized(self)
        try:
            start(self, gateway, settings, batchSize, serializer or CPickleSerializer())
            for path in filter(None, [*(pyFiles or []), *settings.get("spark.submit.pyFiles", "").split(",")]):
                self.addPyFile(path)
            for path in filter(None, settings.get("spark.files", "").split(",")):
                self.addFile(path)
        except BaseException:
            self.stop()
            raise

    @replaces(SparkContext)
    def _getJavaStorageLevel(self: Any, level: Any) -> tuple[bool, bool, bool, bool, int]:
        return level.useDisk, level.useMemory, level.useOffHeap, level.deserialized, level.replication

    @replaces(SparkContext)
    def _dictToJavaMap(self: Any, options: object) -> None:
        refuse("Hadoop's input and output formats, which are JVM classes")

    SparkContext.listFiles = property(lambda self: list(self._jsc.added_files))
    SparkContext.setSystemProperty = staticmethod(defaults.__setitem__)
    SparkContext.getSystemProperty = staticmethod(defaults.get)


def start(context: Any, gateway: Gateway, settings: dict[str, str], batch_size: int, serializer: Any) -> None:
    """Starts the engine, and gives `context` the attributes that PySpark expects."""
    context._conf = SparkConf().setAll(list(settings.items()))
    context.master = settings["spark.master"]
    context.appName = settings["spark.app.name"]
    context.sparkHome = None
    context.environment = {
        key.removeprefix(WORKER_VARIABLE): value for key, value in settings.items() if key.startswith(WORKER_VARIABLE)
    }
    context.pythonExec = os.environ.get("PYSPARK_PYTHON", sys.executable)
    context.pythonVer = f"{sys.version_info.major}.{sys.version_info.minor}"

    threads = gateway.ask(
        "start",
        master=engine_master(context.master),
        python=context.pythonExec,
        version=context.pythonVer,
        path=[os.path.abspath(sys.path[0])],
        variables=context.environment,
    )
    # The engine may be running already, on the master of an earlier context.
    local = re.match(r"local\[(\d+)", context.master)
    parallelism = int(settings.get("spark.default.parallelism", local[1] if local else threads))

    context._folder = tempfile.TemporaryDirectory(prefix="fatwood-driver-")
    context._temp_dir = context._folder.name
    files_folder = os.path.join(context._temp_dir, "files")
    os.mkdir(files_folder)
    sys.path.insert(1, files_folder)
    # With this flag, `SparkFiles` takes its folder from here and not from the JVM.
    SparkFiles._is_running_on_worker = True
    SparkFiles._root_directory = files_folder

    context._jsc = Services(gateway, parallelism, files_folder)
    context._jvm = Classes(gateway)
    context._batchSize = batch_size
    context._unbatched_serializer = serializer
    context.serializer = BatchedSerializer(serializer, batch_size) if batch_size else AutoBatchedSerializer(serializer)
    context._pickled_broadcast_vars = BroadcastPickleRegistry()
    context._python_includes = []
    context._encryption_enabled = False
    context._javaAccumulator = context.profiler_collector = None


def engine_master(master: str) -> str:
    """Spark's spelling of a master as fatwood's."""
    if master == "local":
        return "local[1]"
    if local := re.fullmatch(r"local\[(\*|\d+)(,\s*\d+)?]", master):
        return "local" if local[1] == "*" else f"local[{local[1]}]"
    return re.sub(r"^(local-cluster\[\d+,\s*\d+),\s*\d+]$", r"\1]", master)


def install_sources() -> None:
    @replaces(SparkContext)
    def textFile(self: Any, name: str, minPartitions: int | None = None, use_unicode: bool = True) -> Any:
        step = {"kind": "text_file", "paths": paths_in(name), "partitions": minPartitions or self.defaultMinPartitions}
        return RDD(Handle(self._jsc.gateway, "TextFileRDD", step), self, lines_serializer(use_unicode))

    @replaces(SparkContext)
    def binaryRecords(self: Any, path: str, recordLength: int) -> Any:
        def records(file: tuple[str, bytes]) -> Iterator[bytes]:
            name, content = file
            if len(content) % recordLength:
                raise ValueError(f"{name} does not hold a whole number of records of {recordLength} bytes")
            return (content[start : start + recordLength] for start in range(0, len(content), recordLength))

        return self.binaryFiles(path).flatMap(records)

    usual_partitions = RDD._defaultReducePartitions

    @replaces(RDD)
    def _defaultReducePartitions(self: Any) -> int:
        """A loop that joins an RDD with itself doubles its partitions in each round. Here they stop growing."""
        count: int = usual_partitions(self)
        if count <= MANY_PARTITIONS or self.ctx._conf.contains("spark.default.parallelism"):
            return count
        return min(count, max(MANY_PARTITIONS, int(self._jrdd.widest_origin())))

    @replaces(SparkContext)
    def union(self: Any, rdds: Sequence[Any]) -> Any:
        if any(rdd._jrdd_deserializer != rdds[0]._jrdd_deserializer for rdd in rdds):
            rdds = [rdd._reserialize() for rdd in rdds]
        return RDD(union_of([rdd._jrdd for rdd in rdds]), self, rdds[0]._jrdd_deserializer)


def install_accumulators(gateway: Gateway) -> None:
    """Makes an accumulator fetch what tasks have added whenever it is read."""
    lock = threading.Lock()
    original = Accumulator.value

    def settle() -> None:
        with lock, gateway.open("take_updates") as stream:
            for updates in NoOpSerializer().load_stream(stream):
                for number, addition in pickle.loads(updates):
                    accumulators._accumulatorRegistry[number].add(addition)

    def read(self: Any) -> Any:
        settle()
        return original.fget(self)

    def write(self: Any, value: object) -> None:
        settle()
        original.fset(self, value)

    Accumulator.value = property(read, write, doc=original.__doc__)
    Accumulator.__str__ = lambda self: str(self.value)
    Accumulator.__repr__ = lambda self: f"Accumulator<id={self.aid}, value={self.value}>"
