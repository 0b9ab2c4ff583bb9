"""What a user can ask for. Imports nothing heavy, so that the command line can start quickly."""

import os
from concurrent.futures import Executor
from dataclasses import dataclass

from bfnzip.codecs.bfn.plan import MAX_STEPS
from bfnzip.errors import InputError

LEVELS = ("fast", "default", "best")
CODEC_CHOICES = ("auto", "bfn", "flow", "mix", "lm", "zstd")
DEVICES = ("cpu", "cuda")


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of compressing and decompressing alike."""

    model: str | os.PathLike[str] | None = None
    jobs: int | None = None  # threads, or with an executor the blocks that it is given at a time
    executor: Executor | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        _check_choice("device", self.device, DEVICES)
        if self.jobs is not None and self.jobs < 1:
            raise InputError("jobs must be at least 1")

    @property
    def threads(self) -> int:
        return self.jobs or os.cpu_count() or 1


@dataclass(frozen=True, kw_only=True)
class CompressOptions(Options):
    level: str = "default"
    codec: str = "auto"
    steps: int | None = None
    embed_model: bool = True
    jpeg: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("level", self.level, LEVELS)
        _check_choice("codec", self.codec, CODEC_CHOICES)
        if self.steps is not None and not 1 <= self.steps <= MAX_STEPS:
            raise InputError(f"steps must be from 1 to {MAX_STEPS}")


@dataclass(frozen=True, kw_only=True)
class DecompressOptions(Options):
    max_size: int | None = None


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
