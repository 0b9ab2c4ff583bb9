"""The variable-length integers that every header is made of."""

from collections.abc import Callable, Sequence
from typing import Any

from bfnzip.errors import ArchiveError


def varints(*values: int) -> bytes:
    """Unsigned LEB128: seven bits a byte, low bits first."""
    out = bytearray()
    for value in map(int, values):
        while value > 127:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def folded(signed: Any) -> Any:
    """With the sign in the lowest bit, for a number or an array of int64."""
    return signed << 1 ^ signed >> 63


def unfolded(number: Any) -> Any:
    return number >> 1 ^ -(number & 1)


def sized(data: bytes) -> bytes:
    return varints(len(data)) + data


def joined(streams: Sequence[bytes]) -> bytes:
    """Each sized but for the last."""
    return b"".join([*map(sized, streams[:-1]), *streams[-1:]])


def read_varint(take: Callable[[int], bytes], what: str, low: int, high: int) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = take(1)[0]
        value |= (byte & 127) << shift
        if byte < 128:
            break
    if not low <= value <= high:
        raise ArchiveError(f"damaged archive: {what} is {value}, outside {low} to {high}")
    return value


class Fields:
    """Reads a header from an archive. Every field has stated bounds, so kernels can trust it."""

    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0

    def __len__(self) -> int:
        return len(self._data) - self._position

    def take(self, size: int) -> bytes:
        if size > len(self):
            raise ArchiveError("damaged archive: a field runs past the end of its block")
        self._position += size
        return self._data[self._position - size : self._position]

    def number(self, what: str, low: int, high: int) -> int:
        return read_varint(self.take, what, low, high)

    def sized(self) -> bytes:
        return self.take(self.number("a length", 0, len(self)))

    def streams(self, count: int) -> list[bytes]:
        """The mirror of `joined`."""
        return [self.sized() if left > 1 else self.rest() for left in range(count, 0, -1)]

    def rest(self) -> bytes:
        return self.take(len(self))
