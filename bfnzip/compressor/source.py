"""A byte stream that can be looked into before it is consumed."""

from collections.abc import Callable

from bfnzip.compressor.limits import MIB, PIECE_LIMIT


class Source:
    """Bytes from `read`, or bytes that are handed over with `feed`."""

    def __init__(self, read: Callable[[int], bytes] | None = None) -> None:
        self._read = read
        self._buffer = bytearray()

    def __len__(self) -> int:
        """The bytes at hand."""
        return len(self._buffer)

    def feed(self, data: bytes | memoryview) -> None:
        self._buffer += data

    def peek(self, size: int, start: int = 0) -> bytes:
        """`size` bytes from `start` on. Fewer only at the end of the bytes, or at PIECE_LIMIT."""
        end = min(start + size, PIECE_LIMIT)
        while self._read and len(self._buffer) < end:
            if chunk := self._read(min(max(end - len(self._buffer), 2**16), 4 * MIB)):
                self._buffer += chunk
            else:
                self._read = None
        with memoryview(self._buffer) as view:
            return bytes(view[start:end])

    def take(self, size: int) -> bytes:
        data = self.peek(size)
        del self._buffer[: len(data)]
        return data
