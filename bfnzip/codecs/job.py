"""What a codec is given besides its parts and model, and what it must provide."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from threading import Event, main_thread
from typing import Any, Protocol, TypeVar

from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import Part, Shape

T = TypeVar("T")
R = TypeVar("R")


class Direct(Protocol):
    """The default coding of a part, self-describing. A BFN borrows its first bits from it."""

    def encode(self, part: Part) -> bytes: ...

    def decode(self, data: bytes, shape: Shape) -> Part: ...


class Cancelled(Exception):
    """Ends a worker thread after another part of its job failed or was interrupted."""


@dataclass(frozen=True)
class Job:
    """Only `level` and `steps` may shape the output, and a decoder must find them in its own header."""

    level: str = "default"
    steps: int | None = None
    threads: int = 1
    device: str = "cpu"
    direct: Direct | None = None
    progress: Callable[[float], object] | None = None
    weight: float = 1
    cancelled: Event = field(default_factory=Event)

    def advance(self, fraction: float) -> None:
        """Reports that another `fraction` of the job is done. Call it often: it is also how Ctrl-C lands."""
        if self.cancelled.is_set():
            raise Cancelled
        if self.progress:
            self.progress(fraction * self.weight)

    def share(self, fraction: float) -> "Job":
        """The job of doing `fraction` of this one."""
        return replace(self, weight=self.weight * fraction)

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """`work` on each item in threads, in order, with no more items in flight than threads."""
        is_single = self.threads == 1 or (isinstance(items, Sized) and len(items) == 1)
        if is_single or not main_thread().is_alive():  # no pool can start while Python exits
            yield from map(work, items)
            return
        running: deque[Future[R]] = deque()
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                for item in items:
                    running.append(pool.submit(work, item))
                    if len(running) > self.threads:
                        yield running.popleft().result()
                while running:
                    yield running.popleft().result()
            except BaseException:
                self.cancelled.set()
                raise


class Codec(Protocol):
    """A codec is a module with these functions. The parts of one call share the model's state."""

    def refusal(self, part: Any, model: Model) -> str | None:
        """Why `model` cannot represent `part`, or None if it can."""

    def encode(self, parts: Sequence[Any], model: Model, job: Job) -> bytes: ...

    def decode(self, data: bytes, shapes: Sequence[Any], model: Model, job: Job) -> Sequence[Part]:
        """The mirror of `encode`. `data` is untrusted; `shapes` are of the codec's kinds and in limits."""
