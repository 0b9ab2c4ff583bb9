"""Options, progress bars and error messages that several commands share."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator

import click

from bfnzip.compressor.options import DEVICES
from bfnzip.errors import BfnzipError

EXPECTED = (BfnzipError, OSError, MemoryError)


def explain(error: BaseException, subject: str | None = None) -> str:
    """One line that names the file and the cause."""
    if isinstance(error, OSError):
        subject, cause = error.filename or subject, error.strerror or str(error)
    else:
        cause = "out of memory" if isinstance(error, MemoryError) else str(error)
    cause = " ".join(cause.split())
    return f"{click.format_filename(subject)}: {cause}" if subject else cause


def _limit_threads(context: click.Context, parameter: click.Parameter, jobs: int | None) -> int | None:
    if jobs:
        os.environ["OMP_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = str(
            jobs
        )  # read when they are imported
    return jobs


jobs_option = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    callback=_limit_threads,
    help="Threads to use.  [default: all cores]",
)
device_option = click.option(
    "--device", type=click.Choice(DEVICES), default="cpu", show_default=True, help="Where torch networks run."
)
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Print only errors.")
force_option = click.option("-f", "--force", is_flag=True, help="Overwrite existing output.")


@contextlib.contextmanager
def progress_bar(
    label: str, total: float | None, quiet: bool, unit: str = "B", done: float = 0
) -> Iterator[Callable[[float], None]]:
    """Gives a function, safe in any thread, that adds to the work done. Draws on a terminal only."""
    if quiet or not sys.stderr.isatty():
        yield lambda amount: None
        return
    from tqdm import tqdm

    lock = threading.Lock()
    with tqdm(
        desc=label, total=total, initial=done, unit=unit, unit_scale=True, leave=False, delay=0.5
    ) as bar:

        def advance(amount: float) -> None:
            with lock:
                bar.update(min(amount, total - bar.n) if total else amount)

        yield advance


def say(message: str, quiet: bool) -> None:
    if not quiet:
        click.echo(message, err=True)
