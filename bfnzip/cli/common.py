"""Options, progress bars and error messages that several commands share."""

import contextlib
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from bfnzip.compressor.options import DEVICES
from bfnzip.errors import BfnzipError

EXPECTED = (BfnzipError, OSError, MemoryError)
FILE = click.Path(dir_okay=False, path_type=Path)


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


def _silence(context: click.Context, parameter: click.Parameter, quiet: bool) -> bool:
    logging.getLogger("bfnzip").setLevel(logging.ERROR if quiet else logging.INFO)
    if quiet:
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    return quiet


jobs_option = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    callback=_limit_threads,
    help="Threads to use.  [default: all cores]",
)
scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Code on the workers of this Dask scheduler, --jobs blocks at a time.",
)
device_option = click.option(
    "--device", type=click.Choice(DEVICES), default="cpu", show_default=True, help="Where torch networks run."
)
quiet_option = click.option("-q", "--quiet", is_flag=True, callback=_silence, help="Print only errors.")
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


class _NumbaWatch:
    """An import hook, since importing numba in order to listen to it would slow every command down."""

    def find_spec(self, name: str, *_: object) -> None:
        if name != "numba.core.registry":  # which numba imports once its events exist
            return
        from numba.core import event

        class Notice(event.Listener):
            said = False

            def on_start(self, _: object) -> None:
                if not self.said:
                    self.said = True
                    logging.getLogger("bfnzip").info(
                        "compiling for this processor; later runs will start at once"
                    )

            def on_end(self, _: object) -> None:
                pass

        event.register("numba:compile", Notice())


def show_notices() -> None:
    """Prints what the library logs, such as a download, and says when numba has to compile."""
    handler, logger = logging.StreamHandler(), logging.getLogger("bfnzip")
    handler.setFormatter(logging.Formatter("bfnzip: %(message)s"))
    logger.addHandler(handler)
    sys.meta_path.insert(0, _NumbaWatch())
