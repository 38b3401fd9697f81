"""The program's connection to the engine, for all that concerns RDDs. `crates/connect/src/rdd/orders.rs` has the orders."""

import contextlib
import functools
import io
import json
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyspark
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException, PythonException

from fatwood.channel import Joined

METHOD = "/fatwood.Rdds/Order"
MESSAGE_BYTES = 1 << 20
# What stands before the traceback of a worker's exception.
FAILURE = "a Python function has failed:\n"

CHANNEL_OPTIONS = [
    # A proxy would see the token.
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_metadata_size", MESSAGE_BYTES),
    ("grpc.absolute_max_metadata_size", MESSAGE_BYTES),
]
LIBRARY_FOLDERS = (os.path.dirname(pyspark.__file__), os.path.dirname(__file__), os.path.dirname(contextlib.__file__))


class JobFailed(PySparkException, Py4JJavaError):  # type: ignore[misc]
    """An action on an RDD has failed. Programs that were written for the JVM catch a `Py4JJavaError`."""

    def __init__(self, message: str) -> None:
        # The constructor of `Py4JJavaError` needs a JVM.
        Exception.__init__(self, message)
        self._message = message
        self._errorClass = self._messageParameters = self._sqlState = None
        self._contexts: list[object] = []
        self.errmsg = self.java_exception = message

    def __str__(self) -> str:
        return self._message


class FunctionFailed(JobFailed, PythonException):  # type: ignore[misc]
    """A function of the program has raised an exception in a worker."""


@dataclass
class ThreadSettings(threading.local):
    """What a thread has said of the jobs that it starts."""

    properties: dict[str, str] = field(default_factory=dict)
    tags: set[str] = field(default_factory=set)

    @property
    def group(self) -> str | None:
        return self.properties.get("spark.jobGroup.id")


class Gateway:
    def __init__(self, url: str) -> None:
        parts = re.fullmatch(r"sc://localhost:(\d+)/;token=(\w+)", url)
        assert parts is not None
        self.address = f"127.0.0.1:{parts[1]}"
        self.authorization = f"Bearer {parts[2]}"
        self.settings = ThreadSettings()
        # A finalizer must not block, so it only notes what the next order is to release.
        self.released_rdds: deque[int] = deque()
        self.released_broadcasts: deque[int] = deque()
        # Each call that is under way, with its group and its tags.
        self._running: dict[Any, tuple[str | None, set[str]]] = {}

    @functools.cached_property
    def _method(self) -> Any:
        import grpc

        return grpc.insecure_channel(self.address, CHANNEL_OPTIONS).stream_stream(METHOD)

    def ask(self, order: str, data: bytes = b"", **details: object) -> Any:
        """Gives an order, and returns the value of its reply, if it has one."""
        with self.open(order, data, **details) as stream:
            reply = stream.read()
        return json.loads(reply) if reply else None

    @contextlib.contextmanager
    def open(self, order: str, data: bytes = b"", **details: object) -> Iterator[io.BufferedReader]:
        """Gives an order, and yields the bytes of its reply. Leaving before their end cancels the order."""
        envelope = {
            "order": order,
            "place": place_in_script(),
            "released_rdds": drained(self.released_rdds),
            "released_broadcasts": drained(self.released_broadcasts),
            **details,
        }

        def messages() -> Iterator[bytes]:
            yield json.dumps(envelope).encode()
            for start in range(0, len(data), MESSAGE_BYTES):
                yield bytes(data[start : start + MESSAGE_BYTES])

        call = self._method(messages(), metadata=[("authorization", self.authorization)])
        self._running[call] = (self.settings.group, set(self.settings.tags))
        try:
            yield io.BufferedReader(Joined(replies(call)), MESSAGE_BYTES)
        finally:
            del self._running[call]
            call.cancel()

    def cancel(self, is_meant: Callable[[str | None, set[str]], bool]) -> None:
        """Cancels the orders whose group and tags are meant."""
        for call, (group, tags) in self._running.copy().items():
            if is_meant(group, tags):
                call.cancel()


def replies(call: Any) -> Iterator[bytes]:
    """The messages of a call, and then its error."""
    import grpc

    try:
        yield from call
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.CANCELLED:
            raise JobFailed("the job was cancelled") from None
        kind = FunctionFailed if FAILURE in error.details() else JobFailed
        raise kind(error.details()) from None


def drained(queue: deque[int]) -> list[int]:
    taken = []
    with contextlib.suppress(IndexError):
        while True:
            taken.append(queue.popleft())
    return taken


def place_in_script() -> str:
    """The file and the line of the nearest caller that is not a library's."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(LIBRARY_FOLDERS):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
