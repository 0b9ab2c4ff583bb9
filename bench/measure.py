"""Sizes, times and memory of real archives, each of which is decoded and compared."""

import functools
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import bfnzip

T = TypeVar("T")
COMMAND = [sys.executable, "-m", "bfnzip"]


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

    @property
    def ways(self) -> tuple[Seconds, Seconds]:
        return self.encode, self.decode


def timed(work: Callable[[], T]) -> tuple[T, Seconds]:
    def clocks() -> tuple[float, float]:
        children = os.times()
        return time.perf_counter(), time.process_time() + children.children_user + children.children_system

    before = clocks()
    value = work()
    return value, Seconds(*(now - then for now, then in zip(clocks(), before, strict=True)))


def check_same(restored: Any, original: Any) -> None:
    if not (np.array_equal(restored, original) if isinstance(original, np.ndarray) else restored == original):
        raise AssertionError("an input did not come back")


def through_command(
    inputs: Sequence[bytes], *options: str, jobs: int | None = 1
) -> tuple[Result, list[bytes]]:
    """Each input compressed alone, all by one command, and restored by another. Times include start-up."""

    def command(*arguments: object) -> Seconds:
        line = [*COMMAND, *map(str, arguments), "-q", *([f"-j{jobs}"] if jobs else [])]
        return timed(lambda: subprocess.run(line, check=True))[1]

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(inputs))]
        for path, data in zip(paths, inputs, strict=True):
            path.write_bytes(data)
        encode = command("compress", *options, *paths)
        for path in paths:
            path.unlink()
        decode = command("decompress", "-r", folder)
        check_same([path.read_bytes() for path in paths], list(inputs))
        archives = [path.with_suffix(".bfz").read_bytes() for path in paths]
    return Result(sum(map(len, archives)), encode, decode), archives


@functools.cache
def _other_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _decode(archive: bytes, jobs: int | None, model: Any) -> tuple[bytes, Seconds]:
    return timed(lambda: bfnzip.decompress(archive, jobs=jobs, model=model))


def through_api(data: bytes, jobs: int | None = 1, **options: Any) -> Result:
    """Encodes in this process and decodes in a second one. An earlier call warms both up."""
    archive, encode = timed(lambda: bfnzip.compress(data, jobs=jobs, **options))
    restored, decode = _other_process().submit(_decode, archive, jobs, options.get("model")).result()
    check_same(restored, data)
    return Result(len(archive), encode, decode)


def through_peer(encode: Callable[[T], bytes], decode: Callable[[bytes], T]) -> Callable[[T], Result]:
    def measure(original: T) -> Result:
        packed, encoding = timed(lambda: encode(original))
        restored, decoding = timed(lambda: decode(packed))
        check_same(restored, original)
        return Result(len(packed), encoding, decoding)

    return measure


def peak_memory(line: Sequence[object], **settings: Any) -> tuple[int, Seconds]:
    """Runs a command. Gives the most bytes that it held, apart from mapped files. Linux only."""

    def run() -> int:
        peak = 0
        with subprocess.Popen(list(map(str, line)), **settings) as process:
            while process.poll() is None:
                found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                peak = max(peak, 1024 * int(found[1]) if found else 0)
                time.sleep(0.005)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return peak

    return timed(run)
