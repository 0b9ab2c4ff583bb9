"""The command line: parse, call the library, print."""

import atexit
import gc
import signal
import sys
from typing import Any

import click

from bfnzip.cli import archives, models, train
from bfnzip.cli.common import EXPECTED, explain, show_notices


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as commands in a pipeline should
        except EXPECTED as error:
            click.echo(f"bfnzip: {explain(error)}", err=True)
            ctx.exit(1)


@click.group(
    cls=Commands,
    commands=[
        *(archives.compress, archives.decompress, archives.test, archives.info),
        *(models.models, train.train, models.evaluate, models.sample),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="bfnzip", prog_name="bfnzip")
def cli() -> None:
    """Learned lossless compression with Bayesian Flow Networks and discrete flows."""


def main() -> None:
    # Leaving by an exception removes partial output.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # numba and torch make so many objects that collecting them, on import and on exit, slows a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    show_notices()
    cli(prog_name="bfnzip")
