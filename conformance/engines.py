"""The engines that are asked: fatwood, in a process of its own, and Spark."""

import json
import os
import select
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from conformance.results import Answer, Failure, Rows, Type, answer_from_json

PATIENCE_SECONDS = 120


@dataclass(frozen=True)
class Machine:
    threads: int = 1
    memory: int | None = None
    split_size: int | None = None
    shuffle_to_disk: bool = False
    has_faults: bool = False


class Fatwood:
    """A session in the program `answers`. If that ends or hangs, the session is set up again in a new one."""

    def __init__(self, program: Path) -> None:
        self.program = program
        self.process: subprocess.Popen[bytes] | None = None
        self.set_up: list[dict[str, Any]] = []

    def open(self, machine: Machine, settings: Mapping[str, str], statements: list[str]) -> None:
        self.set_up = [{"open": asdict(machine)}, {"set": dict(settings)}, *({"sql": sql} for sql in statements)]
        self.send_set_up()

    def set(self, settings: Mapping[str, str]) -> None:
        self.demand({"set": dict(settings)})

    def ask(self, sql: str) -> Answer:
        answer = self.send({"sql": sql})
        if self.process is None:
            self.send_set_up()
        return answer

    def send_set_up(self) -> None:
        for request in self.set_up:
            self.demand(request)

    def demand(self, request: dict[str, Any]) -> None:
        answer = self.send(request)
        assert not isinstance(answer, Failure), f"{request}: {answer}"

    def send(self, request: dict[str, Any]) -> Answer:
        process = self.process or subprocess.Popen([self.program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.process = process
        assert process.stdin and process.stdout
        process.stdin.write(json.dumps(request).encode() + b"\n")
        process.stdin.flush()
        has_answered = select.select([process.stdout], [], [], PATIENCE_SECONDS)[0]
        if has_answered and (line := process.stdout.readline()):
            return answer_from_json(json.loads(line))
        process.kill()
        self.process = None
        code = process.wait()
        return Failure("crash", f"it ended with {code}" if has_answered else f"no answer in {PATIENCE_SECONDS} s")


class Spark:
    """It starts when it is first asked. With a `record`, it is asked each statement only once, ever."""

    def __init__(self, record: Path | None = None) -> None:
        self.record = record
        lines = record.read_text().splitlines() if record and record.exists() else []
        self.known = {entry["sql"]: answer_from_json(entry) for entry in map(json.loads, lines)}
        self.warehouse = tempfile.TemporaryDirectory()

    @cached_property
    def session(self) -> Any:
        from pyspark.logger import PySparkLogger
        from pyspark.sql import SparkSession

        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        PySparkLogger.getLogger("SQLQueryContextLogger").disabled = True
        settings = {
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.python.sql.dataFrameDebugging.enabled": "false",
            "spark.sql.adaptive.enabled": "false",
            "spark.sql.codegen.factoryMode": "NO_CODEGEN",
            "spark.sql.codegen.wholeStage": "false",
            # Parquet's statistics leave NaN out, and Spark would skip a file that has the NaN it looks for.
            "spark.sql.parquet.filterPushdown": "false",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.warehouse.dir": self.warehouse.name,
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
        }
        session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        session.sparkContext.setLogLevel("OFF")
        return session

    def ask(self, sql: str) -> Answer:
        if sql in self.known:
            return self.known[sql]
        found = self.run(sql)
        if self.record:
            with self.record.open("a") as file:
                print(json.dumps({"sql": sql, **found}), file=file)
            self.known[sql] = answer_from_json(found)
        return answer_from_json(found)

    def texts(self, sql: str) -> list[str]:
        """The first column of an answer that must come."""
        answer = self.ask(sql)
        assert isinstance(answer, Rows), f"{sql}: {answer}"
        return [row[0] for row in answer.rows]

    def run(self, sql: str) -> dict[str, Any]:
        session, kind = self.session, "refused"
        try:
            frame = session.sql(sql)
            types = [describe(field.dataType) for field in frame.schema]
            kind = "failed"
            names = [f"c{position}" for position in range(len(types))]
            texts = [as_text(Type.from_json(described)) for described in types]
            casts = [
                f"to_json({name})" if described[0] == "variant" else f"CAST({name} AS {text})"
                for name, text, described in zip(names, texts, types, strict=True)
            ]
            rows = frame.toDF(*names).selectExpr(*casts).collect() if types else []
        except Exception as error:  # noqa: BLE001 - Java and Python each raise their own, and any is an answer.
            is_fault_in_spark = "INTERNAL_ERROR" in str(error) or "NullPointerException" in str(error)
            return {"failure": "crash" if is_fault_in_spark else kind, "message": str(error)[:300]}
        return {"types": types, "rows": [as_lists(row) for row in rows]}


def describe(spark_type: Any) -> list[Any]:
    match spark_type.typeName():
        case "array":
            return ["array", [describe(spark_type.elementType)], []]
        case "map":
            return ["map", [describe(spark_type.keyType), describe(spark_type.valueType)], []]
        case "struct":
            return ["struct", [describe(field.dataType) for field in spark_type], spark_type.fieldNames()]
    return [spark_type.simpleString(), [], []]


def as_text(data_type: Type) -> str:
    """The type of the same shape that holds text in the place of each plain value. Bytes stay."""
    parts = [as_text(part) for part in data_type.parts]
    if data_type.name == "struct":
        parts = [f"c{position}: {part}" for position, part in enumerate(parts)]
    if data_type.name in ("array", "map", "struct"):
        return f"{data_type.name}<{', '.join(parts)}>"
    return "binary" if data_type.name == "binary" else "string"


def as_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return [as_lists(entry) for entry in value.items()]
    if isinstance(value, list | tuple | bytes | bytearray):
        return [as_lists(item) for item in value]
    return value
