"""compress, decompress and open."""

import atexit
import builtins
import contextlib
import io
import os
import threading
import weakref
from collections.abc import Iterator
from typing import IO, Any

from bfnzip.compressor import stream
from bfnzip.compressor.options import CompressOptions, DecompressOptions
from bfnzip.compressor.source import Source
from bfnzip.errors import InputError

_OPEN_FILES: weakref.WeakSet[IO[Any]] = weakref.WeakSet()


def compress(data: bytes, **options: Any) -> bytes:
    """The archive of `data`.

    Options: level, codec, model, steps, embed_model, jpeg, jobs, executor and device.
    """
    return b"".join(stream.encode(Source(reader_of(data).read), CompressOptions(**options)))


def decompress(archive: bytes, **options: Any) -> bytes:
    """The original of an archive, or of several joined. Options: model, max_size, jobs, executor, device."""
    return b"".join(stream.decode(reader_of(archive).read, DecompressOptions(**options)))


def open(
    file: str | os.PathLike[str] | IO[bytes],
    mode: str = "rb",
    *,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    **options: Any,
) -> IO[Any]:
    """Opens an archive as `gzip.open` would. `mode` is r, w, x or a, and then b (the default) or t.

    The options are those of `compress` for writing and those of `decompress` for reading.
    """
    action, kind = mode[:1], mode[1:] or "b"
    if action not in ("r", "w", "x", "a") or kind not in ("b", "t"):
        raise InputError(f"mode must be r, w, x or a, and then b or t, not {mode!r}")
    if kind == "b" and (encoding, errors, newline) != (None, None, None):
        raise InputError("encoding, errors and newline apply only to text mode")
    binary: io.BufferedReader | io.BufferedWriter
    if action == "r":
        binary = io.BufferedReader(_Reader(file, DecompressOptions(**options)))
    else:
        binary = io.BufferedWriter(_Writer(file, action, CompressOptions(**options)))
    opened: IO[Any] = binary if kind == "b" else io.TextIOWrapper(binary, encoding, errors, newline)
    _OPEN_FILES.add(opened)
    return opened


@atexit.register
def _close_open_files() -> None:
    """Finishes archives that were left open, while their threads can still run."""
    with contextlib.ExitStack() as files:
        for file in _OPEN_FILES:
            files.callback(file.close)


def reader_of(data: bytes) -> io.BytesIO:
    memoryview(data)  # BytesIO would take None for empty
    return io.BytesIO(data)


def _opened(file: str | os.PathLike[str] | IO[bytes], action: str, owner: contextlib.ExitStack) -> IO[bytes]:
    """The file itself, or the path opened until `owner` closes."""
    if isinstance(file, str | bytes | os.PathLike):
        return owner.enter_context(builtins.open(file, action + "b"))
    return file


class _Reader(io.RawIOBase):
    def __init__(self, file: str | os.PathLike[str] | IO[bytes], options: DecompressOptions) -> None:
        self._owner, self._options = contextlib.ExitStack(), options
        self._file = _opened(file, "r", self._owner)
        self._start = self._file.tell() if self._file.seekable() else 0
        self._begin()

    def _begin(self) -> None:
        self._blocks: Iterator[bytes] = stream.decode(self._file.read, self._options)
        self._block, self._position = memoryview(b""), 0
        self._failure: BaseException | None = None

    def _take(self, most: int) -> memoryview:
        # A generator that has failed looks finished, which would pass for the end of the file.
        if self._failure:
            raise self._failure
        try:
            while not self._block and (block := next(self._blocks, None)) is not None:
                self._block = memoryview(block)
        except BaseException as failure:
            self._failure = failure
            raise
        data, self._block = self._block[:most], self._block[most:]
        self._position += len(data)
        return data

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._take(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Decodes up to the position, from the start again if it lies behind."""
        while whence == os.SEEK_END and self._take(2**30):
            pass
        target = offset if whence == os.SEEK_SET else self._position + offset
        if target < self._position:
            self._file.seek(self._start)
            self._begin()
        while target > self._position and self._take(target - self._position):
            pass
        return self._position

    def close(self) -> None:
        self._owner.close()
        super().close()


class _Writer(io.RawIOBase):
    """The compressor pulls its input, so it runs in a thread at the far end of a pipe."""

    def __init__(
        self, file: str | os.PathLike[str] | IO[bytes], action: str, options: CompressOptions
    ) -> None:
        self._finish: Any = lambda: None
        self._position = 0
        with contextlib.ExitStack() as setup:
            ends = os.pipe()
            outlet = setup.enter_context(builtins.open(ends[0], "rb"))
            inlet = setup.enter_context(builtins.open(ends[1], "wb"))
            frames = stream.encode(
                Source(outlet.read), options
            )  # refuses bad options before the file is touched
            target = _opened(file, action, setup)
            owner = setup.pop_all()
        failures: list[BaseException] = []

        def drain() -> None:
            try:
                for frame in frames:
                    target.write(frame)
            except BaseException as failure:
                failures.append(failure)
                while outlet.read(2**16):
                    pass

        def finish() -> None:
            with owner:
                inlet.close()
                worker.join()
            if failures:
                raise failures[0]

        worker = threading.Thread(target=drain, daemon=True)
        worker.start()
        self._inlet, self._failures, self._finish = inlet, failures, finish

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self._failures:
            raise self._failures[0]
        self._position += (written := self._inlet.write(data))
        return written

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._finish()
