"""The messages that the server declares have the numbers and the types of those in PySpark's descriptors."""

import re
from pathlib import Path

from google.protobuf.descriptor import FieldDescriptor
from pyspark.sql.connect import proto

SOURCES = Path(__file__).parents[2] / "crates/connect/src/protocol"
ROOTS = [
    "AddArtifactsRequest",
    "AddArtifactsResponse",
    "AnalyzePlanRequest",
    "AnalyzePlanResponse",
    "ArtifactStatusesRequest",
    "ArtifactStatusesResponse",
    "CloneSessionRequest",
    "CloneSessionResponse",
    "ConfigRequest",
    "ConfigResponse",
    "ExecutePlanRequest",
    "ExecutePlanResponse",
    "FetchErrorDetailsRequest",
    "FetchErrorDetailsResponse",
    "InterruptRequest",
    "InterruptResponse",
    "ReattachExecuteRequest",
    "ReleaseExecuteRequest",
    "ReleaseExecuteResponse",
    "ReleaseSessionResponse",
]
SCALARS = {
    getattr(FieldDescriptor, f"TYPE_{kind.upper()}"): kind
    for kind in ["bool", "bytes", "double", "float", "int32", "int64", "string"]
}
SCALARS[FieldDescriptor.TYPE_ENUM] = "int32"


def declared_messages():
    """The fields of each message, as their names, the words of their kinds, and their numbers."""
    messages = {}
    for source in SOURCES.glob("*.rs"):
        for name, body in re.findall(r"^    (\w+) \{(\}|\n.*?^    \})", source.read_text(), re.MULTILINE | re.DOTALL):
            fields = re.findall(r"(\w+)(?:: |\()([\w ]+)\)? = (\d+),", body)
            messages[name] = [(field, kind.split(), int(number)) for field, kind, number in fields]
    return messages


def plain(name):
    return name.replace("_", "").lower()


def test_each_field_is_as_in_spark():
    messages = declared_messages()
    waiting = [(name, getattr(proto, name).DESCRIPTOR) for name in ROOTS]
    seen = set()
    wrong = []
    while waiting:
        name, theirs = waiting.pop()
        if (name, theirs.full_name) in seen:
            continue
        seen.add((name, theirs.full_name))
        for field, kind, number in messages[name]:
            found = theirs.fields_by_number[number]
            if kind == ["map"]:
                fits = [part.type for part in found.message_type.fields] == [FieldDescriptor.TYPE_STRING] * 2
            elif found.message_type is not None:
                fits = kind[-1] in messages and found.is_repeated == ("repeated" in kind)
                waiting += [(kind[-1], found.message_type)] * fits
            else:
                fits = SCALARS[found.type] == kind[-1] and found.is_repeated == ("repeated" in kind)
            if not fits or plain(field) != plain(found.name):
                wrong.append(f"{name}.{field} is {found.full_name}")
    assert wrong == []
    assert len(seen) > 150
