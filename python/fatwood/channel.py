"""A worker's end of its socket to the engine.

The engine sends frames, each after its length in eight bytes. A call starts with a frame of JSON, a frame for each
attachment that it lists, and a first frame of data. The engine sends each further frame only when it is asked to, and an
empty one at the end.

The worker sends frames as PySpark's serializers write them, each after its length in four bytes. A negative length is a
signal: to ask for input, or to end the call with one more frame.
"""

import io
import select
import socket
import struct
from collections.abc import Iterator
from typing import Any

WANTS_INPUT = -1
# The last frame has the additions to accumulators.
HAS_ENDED = -2
# The last frame has a traceback.
HAS_FAILED = -3

BUFFER_BYTES = 256 << 10


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._reader = io.BufferedReader(io.FileIO(connection.fileno(), "r", closefd=False), BUFFER_BYTES)
        self.writer = io.BufferedWriter(io.FileIO(connection.fileno(), "w", closefd=False), BUFFER_BYTES)

    def wait(self, seconds: float) -> bool:
        """Waits for the next call, and says whether one has come."""
        is_ready, _, _ = select.select([self._connection], [], [], seconds)
        return bool(is_ready) and bool(self._reader.peek(1))

    def receive(self) -> bytes:
        (length,) = struct.unpack(">Q", self._reader.read(8))
        return self._reader.read(length)

    def inputs(self) -> Iterator[bytes]:
        """The further frames of the call in hand."""
        while True:
            self._signal(WANTS_INPUT)
            self.writer.flush()
            frame = self.receive()
            if not frame:
                return
            yield frame

    def input_stream(self) -> io.BufferedReader:
        """The further frames of the call in hand, as one stream of bytes."""
        return io.BufferedReader(Joined(self.inputs()), BUFFER_BYTES)

    def send(self, frame: Any) -> None:
        self._signal(len(frame))
        self.writer.write(frame)

    def end_call(self, signal: int, frame: bytes) -> None:
        self._signal(signal)
        self.send(frame)
        self.writer.flush()

    def _signal(self, number: int) -> None:
        self.writer.write(struct.pack(">i", number))


class Joined(io.RawIOBase):
    """Pieces of bytes as one stream."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count] = self._rest[:count]
        self._rest = self._rest[count:]
        return count
