"""Where blocks are coded: in threads of this process, on a caller's executor, or on a Dask cluster."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, wait
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from bfnzip.codecs.job import Job
from bfnzip.compressor.options import Options
from bfnzip.errors import BfnzipError, InputError

THREADS_A_BLOCK = 4
MOST_BLOCKS_AT_ONCE = 8
POLL_SECONDS = 0.2
T = TypeVar("T")
Work = Callable[[Job], bytes]


class Task(NamedTuple, Generic[T]):
    subject: T  # stays in this process
    work: Work  # can be pickled
    weight: int


def run(tasks: Iterable[Task[T]], options: Options, job: Job) -> Iterator[tuple[T, bytes]]:
    """Each subject with the result of its work, in order, with only a few tasks in memory at a time."""
    executor, job = options.executor, replace(job, threads=options.threads, device=options.device)
    if executor is None:
        _check_device(job.device)

    def finish(task: Task[T]) -> tuple[T, bytes]:
        share = job.share(task.weight)
        return task.subject, task.work(share) if executor is None else _delegate(executor, task.work, share)

    at_once = job.threads if executor else min(-(-job.threads // THREADS_A_BLOCK), MOST_BLOCKS_AT_ONCE)
    return replace(job, threads=at_once).map(finish, tasks)


def _check_device(device: str) -> None:
    if device != "cpu":
        from bfnzip.codecs.exact import check_device

        check_device(device)


def _delegate(executor: Executor, work: Work, job: Job) -> bytes:
    future = executor.submit(_work_alone, work, job.level, job.steps, job.device)
    try:
        while not wait([future], POLL_SECONDS).done:
            job.advance(0)
    finally:
        future.cancel()
    try:
        result = future.result()
    except (BfnzipError, MemoryError):
        raise
    except Exception as error:  # each executor has its own, such as for workers that keep dying
        raise BfnzipError(f"a worker failed: {type(error).__name__}: {error}") from error
    job.advance(1)
    return result


def _work_alone(work: Work, level: str, steps: int | None, device: str) -> bytes:
    _check_device(device)
    return work(Job(level=level, steps=steps, device=device))


@contextlib.contextmanager
def dask_executor(address: str) -> Iterator[tuple[Executor, int]]:
    """An executor on the cluster of the scheduler at `address`, and the threads that its workers now have."""
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise InputError("a scheduler needs: pip install 'bfnzip[dask]'") from error
    # A block travels in its task, where the scheduler can hand it to another worker if the first dies.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GiB"}):
        try:
            client = Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        with client:
            if not (threads := sum(client.nthreads().values())):
                logging.getLogger("bfnzip").warning("waiting for a worker to join %s", address)
            yield client.get_executor(pure=False), threads
