"""The archive's outer layer: a magic number, a version, and frames with checksums. See docs/format.md."""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bfnzip.codecs.wire import read_varint, varints
from bfnzip.compressor.limits import BLOCK_LIMIT, MIB
from bfnzip.errors import ArchiveError

MAGIC = b"\xbfNZ"
VERSION = 1
SUFFIX = ".bfz"
BLOCK, LAST_BLOCK, MODEL = range(3)
DIGEST_BYTES = 8


class Digest:
    """A checksum of all the original bytes so far."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def after(self, original: bytes) -> bytes:
        self._hash.update(original)
        return self._hash.digest()[:DIGEST_BYTES]


@dataclass(frozen=True)
class Frame:
    kind: int
    payload: bytes
    digest: bytes
    stored_size: int  # with the magic number and version, for an archive's first frame


class FrameWriter:
    """Each frame's CRC covers the archive so far, so a frame that is moved or dropped shows at once."""

    def __init__(self) -> None:
        self._head = MAGIC + bytes([VERSION])
        self._crc = 0

    def frame(self, kind: int, payload: bytes, digest: bytes = b"") -> bytes:
        body = b"".join([self._head, varints(len(payload) << 2 | kind), payload, digest])
        self._head, self._crc = b"", zlib.crc32(body, self._crc)
        return body + self._crc.to_bytes(4, "little")


class FrameReader:
    """The checked frames of one archive, or of several joined end to end."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self._crc = self._size = 0

    def __iter__(self) -> Iterator[Frame]:
        complaint = "not a bfnzip archive"
        magic = self._up_to(len(MAGIC))
        while True:
            if magic != MAGIC:
                raise ArchiveError(complaint)
            if (version := self._take(1)[0]) != VERSION:
                raise ArchiveError(
                    f"the archive has format version {version}; this bfnzip reads version {VERSION}"
                )
            kind = BLOCK
            while kind != LAST_BLOCK:
                frame = self._frame()
                kind = frame.kind
                yield frame
            complaint, self._crc = "damaged archive: other bytes follow its end", 0
            if not (magic := self._up_to(len(MAGIC))):
                return

    def _frame(self) -> Frame:
        length, kind = divmod(read_varint(self._take, "a frame's length field", 0, BLOCK_LIMIT << 2), 4)
        payload = self._take(length)
        digest = self._take(0 if kind == MODEL else DIGEST_BYTES)
        crc = self._crc
        if self._take(4) != crc.to_bytes(4, "little") or kind > MODEL:
            raise ArchiveError("damaged archive: a block fails its checksum")
        size, self._size, self._crc = self._size, 0, crc
        return Frame(kind, payload, digest, size)

    def _take(self, size: int) -> bytes:
        if len(data := self._up_to(size)) < size:
            raise ArchiveError("damaged archive: it ends too soon")
        return data

    def _up_to(self, size: int) -> bytes:
        # Small reads, so that memory follows the bytes that exist and not the length that is claimed.
        chunks = []
        while size and (chunk := self._read(min(size, MIB))):
            chunks.append(chunk)
            size -= len(chunk)
            self._size += len(chunk)
            self._crc = zlib.crc32(chunk, self._crc)
        return b"".join(chunks)
