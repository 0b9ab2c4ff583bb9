"""Timing real archives, and printing tables."""

import functools
import io
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import bfnzip
from bfnzip.compressor.info import Info, inspect

T = TypeVar("T")


@dataclass(frozen=True)
class Seconds:
    wall: float = 0
    cpu: float = 0  # of all threads and child processes

    def __add__(self, other: "Seconds") -> "Seconds":
        return Seconds(self.wall + other.wall, self.cpu + other.cpu)


@dataclass(frozen=True)
class Result:
    size: int = 0
    encode: Seconds = Seconds()
    decode: Seconds = Seconds()

    def __add__(self, other: "Result") -> "Result":
        return Result(self.size + other.size, self.encode + other.encode, self.decode + other.decode)


def timed(work: Callable[[], T]) -> tuple[T, Seconds]:
    def clocks() -> tuple[float, float]:
        children = os.times()
        return time.perf_counter(), time.process_time() + children.children_user + children.children_system

    before = clocks()
    value = work()
    return value, Seconds(*(now - then for now, then in zip(clocks(), before, strict=True)))


def through_command(
    inputs: Sequence[bytes],
    *options: str,
    keep: Callable[[bytes], object] = len,
    jobs: int | None = None,
) -> tuple[Result, list[Info]]:
    """Each input compressed alone, all by one command, and restored by another. Times include start-up."""

    def command(*arguments: object) -> Seconds:
        line = [sys.executable, "-m", "bfnzip", *map(str, arguments), "-q", *([f"-j{jobs}"] if jobs else [])]
        return timed(lambda: subprocess.run(line, check=True))[1]

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(inputs))]
        for path, data in zip(paths, inputs, strict=True):
            path.write_bytes(data)
        encode = command("compress", *options, *paths)
        for path in paths:
            path.unlink()
        decode = command("decompress", "-r", folder)
        if [path.read_bytes() for path in paths] != list(inputs):
            raise AssertionError("an input did not come back")
        archives = [path.with_suffix(".bfz").read_bytes() for path in paths]
    for archive in archives:
        keep(archive)
    infos = [inspect(io.BytesIO(archive).read) for archive in archives]
    return Result(sum(info.archive_bytes for info in infos), encode, decode), infos


@functools.cache
def _other_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _decode(archive: bytes, jobs: int | None, model: Any) -> tuple[bytes, Seconds]:
    return timed(lambda: bfnzip.decompress(archive, jobs=jobs, model=model))


def through_api(data: bytes, jobs: int | None = None, **options: Any) -> Result:
    """Encodes in this process and decodes in a second one. An earlier call warms both up."""
    archive, encode = timed(lambda: bfnzip.compress(data, jobs=jobs, **options))
    restored, decode = _other_process().submit(_decode, archive, jobs, options.get("model")).result()
    if restored != data:
        raise AssertionError("an input did not come back")
    return Result(len(archive), encode, decode)


def through_peer(
    encode: Callable[[bytes], bytes], decode: Callable[[bytes], bytes]
) -> Callable[[bytes], Result]:
    def measure(data: bytes) -> Result:
        packed, encoding = timed(lambda: encode(data))
        restored, decoding = timed(lambda: decode(packed))
        if restored != data:
            raise AssertionError("a peer's input did not come back")
        return Result(len(packed), encoding, decoding)

    return measure


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n| --- |{' ---: |' * (len(header) - 1)}", flush=True)
    for row in rows:
        print(
            f"| {' | '.join(f'{cell:,}' if isinstance(cell, int) else str(cell) for cell in row)} |",
            flush=True,
        )
