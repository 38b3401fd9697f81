"""How a worker reads the frames that the engine makes itself. Each frame holds a batch of records."""

import pickle
from typing import Any

from pyspark.serializers import BatchedSerializer, FramedSerializer


class Lines(FramedSerializer):  # type: ignore[misc]
    """Lines of text, with a line feed between each two."""

    def __init__(self, is_decoded: bool) -> None:
        self.is_decoded = is_decoded

    def loads(self, frame: bytes) -> list[str] | list[bytes]:
        return frame.decode().split("\n") if self.is_decoded else frame.split(b"\n")


class Rows(FramedSerializer):  # type: ignore[misc]
    """A DataFrame's rows, as an Arrow stream. Rows that PySpark spills with this serializer are pickled."""

    def __init__(self, schema: Any) -> None:
        self.schema = schema

    def dumps(self, rows: Any) -> bytes:
        return pickle.dumps(rows)

    def loads(self, frame: bytes) -> Any:
        if frame.startswith(pickle.PROTO):
            return pickle.loads(frame)

        import pyarrow
        from pyspark.sql.conversion import ArrowTableToRowsConversion

        return ArrowTableToRowsConversion.convert(pyarrow.ipc.open_stream(frame).read_all(), self.schema)


def lines_serializer(is_decoded: bool) -> Any:
    return BatchedSerializer(Lines(is_decoded), BatchedSerializer.UNKNOWN_BATCH_SIZE)


def rows_serializer(schema: Any) -> Any:
    return BatchedSerializer(Rows(schema), BatchedSerializer.UNKNOWN_BATCH_SIZE)
