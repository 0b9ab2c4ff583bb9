"""compress, decompress, test and info."""

import contextlib
import dataclasses
import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import click

from bfnzip.cli import common
from bfnzip.cli.common import progress_bar, say
from bfnzip.codecs.job import Job
from bfnzip.compressor import files, workers
from bfnzip.compressor.blocks import Block
from bfnzip.compressor.container import SUFFIX
from bfnzip.compressor.files import STANDARD, Transfer
from bfnzip.compressor.info import Coding, Info, inspect
from bfnzip.compressor.limits import MIB
from bfnzip.compressor.options import CODEC_CHOICES, LEVELS, CompressOptions, DecompressOptions, Options
from bfnzip.errors import InputError

SMALL_FILE = 4 * MIB  # too small to keep many threads busy, so several run side by side
MOST_SMALL_FILES = 8
SomeOptions = TypeVar("SomeOptions", bound=Options)

names_argument = click.argument("names", metavar="FILE...", nargs=-1)
recursive_option = click.option("-r", "--recursive", is_flag=True, help="Take the files in folders too.")
output_option = click.option("-o", "--output", metavar="OUT", help="Write to this file.")
stdout_option = click.option("-c", "--stdout", is_flag=True, help="Write to standard output.")
needed_model_option = click.option(
    "--model", metavar="PATH", help="A model that the archive names but lacks."
)
max_size_option = click.option(
    "--max-size", type=click.IntRange(0), metavar="BYTES", help="Refuse an archive that holds more than this."
)


@click.command()
@names_argument
@output_option
@stdout_option
@common.force_option
@recursive_option
@common.quiet_option
@click.option(
    "--rm", "remove", is_flag=True, help="Delete each input once its archive is on disk and verified."
)
@click.option("--level", type=click.Choice(LEVELS), default="default", show_default=True)
@click.option("--codec", type=click.Choice(CODEC_CHOICES), default="auto", show_default=True)
@click.option("--model", metavar="NAME|PATH", help="Code with this model, and so with its codec.")
@click.option("--steps", type=int, help="Steps of a BFN: more is smaller and slower.  [default: the model's]")
@click.option(
    "--embed-model/--no-embed-model", default=True, help="Put a model that is not shipped in the archive."
)
@click.option(
    "--jpeg", is_flag=True, help="Recode JPEG files. Decoding then needs the extra bfnzip[jpeg] too."
)
@click.option("--verify", is_flag=True, help="Decode the written archive and compare it with the input.")
@common.jobs_option
@common.scheduler_option
@common.device_option
def compress(
    names: Sequence[str],
    output: str | None,
    stdout: bool,
    force: bool,
    recursive: bool,
    quiet: bool,
    remove: bool,
    verify: bool,
    **choices: Any,
) -> None:
    """Compress each FILE to FILE.bfz. With no FILE, or with -, read standard input."""
    inputs = Inputs(names, recursive, archives=False)
    output, options = inputs.output(output, stdout), _options(CompressOptions, **choices)

    def work(name: str) -> None:
        target = output or (STANDARD if name == STANDARD else name + SUFFIX)
        if target == STANDARD and sys.stdout.isatty() and not force:
            raise InputError("an archive is not for a terminal; use -o or a pipe")
        inputs.protect(name, target, options.model)
        transfer = Transfer(name, target, force, _removable(remove, name, target, quiet), verify)
        began, seen, size = time.monotonic(), Info(), _size(name)
        with inputs.progress(name, size and size * (1 + (verify or transfer.remove)), quiet) as advance:
            read, written = files.compress_file(
                transfer, options, advance, lambda data: seen.add(Block(data), {})
            )
        ratio = f" ({written / read:.1%}, {8 * written / read:.3f} bits a byte)" if read else ""
        how = _label(max(seen.codings, key=lambda coding: coding.input_bytes)) if seen.codings else "stored"
        _summarise(name, f"{read:,} -> {written:,} bytes{ratio}, {how}", began, quiet)

    inputs.each(work, None if output else options)


@click.command()
@names_argument
@output_option
@stdout_option
@common.force_option
@recursive_option
@common.quiet_option
@click.option("--rm", "remove", is_flag=True, help="Delete each archive once its content is on disk.")
@needed_model_option
@max_size_option
@common.jobs_option
@common.scheduler_option
@common.device_option
def decompress(
    names: Sequence[str],
    output: str | None,
    stdout: bool,
    force: bool,
    recursive: bool,
    quiet: bool,
    remove: bool,
    **choices: Any,
) -> None:
    """Restore each FILE.bfz to FILE. With no FILE, or with -, read standard input."""
    inputs = Inputs(names, recursive, archives=True)
    output, options = inputs.output(output, stdout), _options(DecompressOptions, **choices)

    def work(name: str) -> None:
        target = output or name.removesuffix(SUFFIX)
        if not output and name != STANDARD and (target == name or not os.path.basename(target)):
            raise InputError(f"its name does not end in {SUFFIX}; name the output with -o")
        if target == STANDARD and name != STANDARD and not output:
            target = os.path.join(os.curdir, target)
        inputs.protect(name, target, options.model)
        transfer = Transfer(name, target, force, _removable(remove, name, target, quiet))
        _restore(inputs, transfer, options, "{:,} -> {:,} bytes", quiet)

    inputs.each(work, None if output else options)


@click.command()
@names_argument
@recursive_option
@common.quiet_option
@needed_model_option
@max_size_option
@common.jobs_option
@common.scheduler_option
@common.device_option
def test(names: Sequence[str], recursive: bool, quiet: bool, **choices: Any) -> None:
    """Decode and check each archive, writing nothing."""
    inputs, options = Inputs(names, recursive, archives=True), _options(DecompressOptions, **choices)
    inputs.each(
        lambda name: _restore(inputs, Transfer(name, None), options, "OK, {:,} -> {:,} bytes", quiet), options
    )


@click.command()
@names_argument
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each archive.")
def info(names: Sequence[str], as_json: bool) -> None:
    """Show which codec and model coded how many bytes into how many."""

    def work(name: str) -> None:
        with files.open_source(name) as file:
            found = inspect(file.read)
        if as_json:
            click.echo(json.dumps({"file": name, **dataclasses.asdict(found)}))
            return
        sizes = f"{found.original_bytes:,} -> {found.archive_bytes:,} bytes"
        kinds = f", formats: {', '.join(found.formats)}" if found.formats else ""
        click.echo(f"{click.format_filename(name)}: {sizes}, blocks: {found.blocks}{kinds}")
        for coding in found.codings:
            click.echo(f"  {_label(coding)}: {coding.input_bytes:,} -> {coding.output_bytes:,} bytes")
            if (bits_back := coding.bits_back) and bits_back.coded_items:
                rate = f"{bits_back.net_rate:.3f} bits per {bits_back.unit}"
                click.echo(f"    net rate {rate}, over the BFN-coded share only")
        if found.model_bytes:
            click.echo(f"  embedded model: {found.model_bytes:,} bytes")

    Inputs(names, recursive=False, archives=True).each(work)


class Inputs:
    """The files that a command works on. One that fails does not stop the rest."""

    def __init__(self, names: Sequence[str], recursive: bool, archives: bool) -> None:
        if not names and sys.stdin.isatty():
            raise click.UsageError("name a file, or pipe one in")
        self._failed, self._job = False, Job()
        self.names = list(
            dict.fromkeys(n for name in names or [STANDARD] for n in self._expand(name, recursive, archives))
        )
        self._paths = {os.path.realpath(name) for name in self.names if name != STANDARD}
        self._are_distinct = len(self._paths) == len(self.names)

    def _expand(self, name: str, recursive: bool, archives: bool) -> Iterator[str]:
        if name == STANDARD or not (recursive and os.path.isdir(name)):
            yield name
            return
        for folder, folders, entries in os.walk(name, onerror=self._report):
            folders.sort()
            paths = (
                os.path.join(folder, entry) for entry in sorted(entries) if entry.endswith(SUFFIX) == archives
            )
            yield from (path for path in paths if os.path.isfile(path) and not os.path.islink(path))

    def output(self, output: str | None, stdout: bool) -> str | None:
        if output and stdout:
            raise click.UsageError("give -o or -c, not both")
        if output and len(self.names) > 1 and not files.is_stream(output):
            raise click.UsageError("-o takes one input; use -c to join several")
        return STANDARD if stdout else output

    def protect(self, name: str, target: str, model: Any) -> None:
        """Refuses a target that is another input or the model."""
        path = os.path.realpath(target)
        is_model = model is not None and path == os.path.realpath(model)
        if (
            not files.is_stream(target)
            and path != os.path.realpath(name)
            and (path in self._paths or is_model)
        ):
            raise InputError(f"its output {target} is itself an input")

    @contextlib.contextmanager
    def progress(self, name: str, total: int | None, quiet: bool) -> Iterator[Callable[[float], None]]:
        """A file's progress bar, through which an interruption reaches files that run in other threads."""
        with progress_bar(name, total, quiet) as advance:
            yield dataclasses.replace(self._job, progress=advance).advance

    def each(self, work: Callable[[str], None], options: Options | None = None) -> None:
        """With `options`, files may run side by side: small ones, or any if an executor does the work."""

        def attempt(name: str) -> None:
            try:
                if name != STANDARD and os.path.isdir(name):
                    raise InputError("it is a folder; use -r for the files in it, or pipe it through tar")
                work(name)
            except BrokenPipeError:
                raise
            except common.EXPECTED as error:
                self._report(error, name)

        def at_once(name: str) -> int:
            if options is None or name == STANDARD or not os.path.isfile(name) or not self._are_distinct:
                return 1
            if options.executor:
                return options.threads
            return min(options.threads, MOST_SMALL_FILES) if os.path.getsize(name) < SMALL_FILE else 1

        for threads, alike in itertools.groupby(self.names, at_once):
            list(dataclasses.replace(self._job, threads=threads).map(attempt, list(alike)))
        if self._failed:
            sys.exit(1)

    def _report(self, error: BaseException, name: str | None = None) -> None:
        click.echo(f"bfnzip: {common.explain(error, name)}", err=True)
        self._failed = True


def _options(kind: type[SomeOptions], scheduler: str | None, **choices: Any) -> SomeOptions:
    """With an executor on the scheduler's cluster, if there is one, until the command ends."""
    options = kind(**choices)
    if scheduler is None:
        return options
    executor, threads = click.get_current_context().with_resource(workers.dask_executor(scheduler))
    return dataclasses.replace(options, executor=executor, jobs=options.jobs or max(threads, 2))


def _restore(
    inputs: Inputs, transfer: Transfer, options: DecompressOptions, summary: str, quiet: bool
) -> None:
    began = time.monotonic()
    with inputs.progress(transfer.source, _size(transfer.source), quiet) as advance:
        sizes = files.decompress_file(transfer, options, advance)
    _summarise(transfer.source, summary.format(*sizes), began, quiet)


def _removable(remove: bool, name: str, target: str, quiet: bool) -> bool:
    if remove and name != STANDARD and files.is_stream(target):
        say(f"bfnzip: {click.format_filename(name)}: kept, because the output is not a file", quiet)
        return False
    return remove


def _size(name: str) -> int | None:
    return None if name == STANDARD else os.path.getsize(name) or None


def _summarise(name: str, what: str, began: float, quiet: bool) -> None:
    say(f"{click.format_filename(name)}: {what}, {time.monotonic() - began:.1f} s", quiet)


def _label(coding: Coding) -> str:
    label = (
        coding.codec if coding.model_id is None else f"{coding.codec} with {coding.model or coding.model_id}"
    )
    if coding.bits_back:
        label += f", {coding.bits_back.steps} steps, {coding.bits_back.share:.1%} BFN-coded"
    return label
