"""Compressing and restoring named files without ever losing one. "-" is a standard stream."""

import contextlib
import hashlib
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from bfnzip.compressor import stream
from bfnzip.compressor.options import CompressOptions, DecompressOptions
from bfnzip.compressor.source import Source
from bfnzip.errors import ArchiveError, InputError

STANDARD = "-"


@dataclass(frozen=True)
class Transfer:
    source: str
    target: str | None  # None writes nothing
    force: bool = False
    remove: bool = False
    verify: bool = False


class _Tally:
    """Counts, and if asked hashes, what is read through it."""

    def __init__(self, file: IO[bytes], hashed: bool = False) -> None:
        self._file, self.size, self.hash = file, 0, hashlib.sha256() if hashed else None

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self.size += len(data)
        if self.hash:
            self.hash.update(data)
        return data


def compress_file(
    transfer: Transfer, options: CompressOptions, progress: stream.Progress, watch: Callable[[bytes], object]
) -> tuple[int, int]:
    """Gives the bytes read and written. `watch` sees each block's payload."""
    checked = transfer.verify or transfer.remove
    with _moving(transfer, staged=checked) as (source, target):
        tally = _Tally(source, checked)
        written = _write_all(stream.encode(Source(tally.read), options, progress, watch), target)
        if tally.hash:
            target.flush()
            os.fsync(target.fileno())
            target.seek(0)
            decoded = hashlib.sha256()
            reading = DecompressOptions(
                model=options.model, jobs=options.jobs, executor=options.executor, device=options.device
            )
            for block in stream.decode(
                target.read, reading, lambda done: progress(done * tally.size / written)
            ):
                decoded.update(block)
            if decoded.digest() != tally.hash.digest():
                raise ArchiveError("the written archive does not decode to the input")
    return tally.size, written


def decompress_file(
    transfer: Transfer, options: DecompressOptions, progress: stream.Progress
) -> tuple[int, int]:
    """Gives the bytes read and written."""
    with _moving(transfer, staged=False) as (source, target):
        tally = _Tally(source)
        written = _write_all(stream.decode(tally.read, options, progress), target)
    return tally.size, written


def open_source(name: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    return contextlib.nullcontext(sys.stdin.buffer) if name == STANDARD else open(name, "rb")


def check_free(path: Path, force: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder")
    if os.path.lexists(path) and not force:
        raise InputError(f"{path} exists; use -f to overwrite it")


@contextlib.contextmanager
def atomic_output(
    path: Path, force: bool, like: os.stat_result | None = None, durable: bool = False
) -> Iterator[IO[bytes]]:
    """A file that takes the name `path` only once it is whole, with the mode and times of `like`."""
    check_free(path, force)
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}")
    partial = path.with_name(f".bfnzip-{os.urandom(6).hex()}.partial")
    try:
        with open(
            partial, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600 if like else 0o666)
        ) as file:
            yield file
            file.flush()
            if like:
                _copy_attributes(like, partial)
            if durable or os.path.lexists(path):
                os.fsync(file.fileno())
        check_free(path, force)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if durable and os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _copy_attributes(like: os.stat_result, path: Path) -> None:
    mode = like.st_mode & 0o777
    if os.name == "posix":
        with contextlib.suppress(OSError):
            os.chown(path, like.st_uid if os.geteuid() == 0 else -1, like.st_gid)
        if path.stat().st_gid != like.st_gid:
            mode &= ~0o070 | mode << 3  # another group gets no more than everyone does
    with contextlib.suppress(PermissionError):  # some file systems keep no modes
        path.chmod(mode)
    os.utime(path, ns=(like.st_atime_ns, like.st_mtime_ns))


@contextlib.contextmanager
def _moving(transfer: Transfer, staged: bool) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The source and the target. With `staged` the target can be read back, even if it is a stream."""
    with open_source(transfer.source) as source:
        named = transfer.source != STANDARD
        before = os.stat(transfer.source) if named else None
        like = before if before and stat.S_ISREG(before.st_mode) else None
        _check_distinct(source, transfer.target)
        if is_stream(transfer.target):
            with _stream_output(transfer.target, staged) as target:
                yield source, target
            return
        assert transfer.target is not None
        with atomic_output(Path(transfer.target), transfer.force, like, durable=transfer.remove) as target:
            yield source, target
    if transfer.remove and like:
        now = os.stat(transfer.source)
        if (now.st_ino, now.st_size, now.st_mtime_ns) != (like.st_ino, like.st_size, like.st_mtime_ns):
            raise InputError("it changed while it was being read, so it was kept")
        os.unlink(transfer.source)


def is_stream(target: str | None) -> bool:
    """Whether the target is a pipe or a device: something to write into and never to replace."""
    if target in (None, STANDARD, "/dev/stdout"):
        return True
    return os.path.exists(target) and not (os.path.isfile(target) or os.path.isdir(target))


def _check_distinct(source: IO[bytes], target: str | None) -> None:
    try:
        ours = os.fstat(source.fileno())
        theirs = os.fstat(sys.stdout.fileno()) if target == STANDARD else os.stat(target or os.devnull)
    except OSError:
        return
    if os.path.samestat(ours, theirs) and (stat.S_ISREG(ours.st_mode) or stat.S_ISBLK(ours.st_mode)):
        raise InputError("the output is the same file as the input")


@contextlib.contextmanager
def _stream_output(target: str | None, staged: bool) -> Iterator[IO[bytes]]:
    standard = target in (STANDARD, "/dev/stdout")
    with contextlib.nullcontext(sys.stdout.buffer) if standard else open(target or os.devnull, "wb") as out:
        if staged:
            with tempfile.TemporaryFile() as stage:
                yield stage
                stage.seek(0)
                shutil.copyfileobj(stage, out)
        else:
            yield out
        out.flush()


def _write_all(chunks: Iterable[bytes], target: IO[bytes]) -> int:
    return sum(map(target.write, chunks))
