"""models, evaluate and sample. Each imports torch only once it runs."""

import importlib.util
import io
import math
import time
from pathlib import Path

import click
import numpy as np

from bfnzip.cli import common
from bfnzip.cli.common import progress_bar, say
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import to_bytes
from bfnzip.codecs.pixels import Pixels
from bfnzip.compressor import files, groups, store, stream
from bfnzip.compressor.options import CompressOptions
from bfnzip.compressor.source import Source
from bfnzip.errors import InputError
from bfnzip.training.studies import Study, study_of

steps_option = click.option("--steps", type=click.IntRange(1), help="Steps of a BFN.  [default: the model's]")
seed_option = click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, show_default=True)


@click.command()
@click.argument("name", required=False)
def models(name: str | None) -> None:
    """List the shipped models, or print the card of the one called NAME."""
    if name is not None:
        if name not in store.catalogue():
            raise InputError(f"the shipped models are {', '.join(store.catalogue())}")
        click.echo((store.SHIPPED / f"{name}.md").read_text("utf-8"), nl=False)
        return
    click.echo(f"{'name':16}{'codec':7}{'id':10}{'bytes':>10}  for")
    for model in map(store.shipped, store.catalogue()):
        purpose = (store.SHIPPED / f"{model.name}.md").read_text("utf-8").splitlines()[2]
        codec = groups.entry_of(model).choice
        click.echo(f"{model.name:16}{codec:7}{model.id.hex():10}{len(model.content):10,}  {purpose}")


@click.command()
@click.argument("name", metavar="FILE")
@click.option("--model", "model_name", metavar="NAME|PATH", required=True)
@steps_option
@click.option(
    "--passes", type=click.IntRange(2), default=16, show_default=True, help="Draws for each BFN bound."
)
@click.option("--plot", type=common.FILE, help="Draw a BFN's cost against time, and its view, in this PNG.")
@seed_option
@common.force_option
@common.quiet_option
@common.jobs_option
@common.device_option
def evaluate(
    name: str,
    model_name: str,
    steps: int | None,
    passes: int,
    plot: Path | None,
    seed: int,
    force: bool,
    quiet: bool,
    jobs: int | None,
    device: str,
) -> None:
    """Print a model's losses on FILE: bounds and likelihoods, not file sizes."""
    model, study = _study(model_name, "evaluate", device)
    if plot:
        if study_of(model, "plot") is None:
            raise InputError(f"--plot applies only to BFNs, and {model.name} is not one")
        if importlib.util.find_spec("matplotlib") is None:
            raise InputError("--plot needs: pip install 'bfnzip[plot]'")
        if plot.exists() and name != "-" and plot.samefile(name):
            raise InputError(f"{plot} is the input")
        files.check_free(plot, force)
    with files.open_source(name) as file:
        parts = stream.parts_for(Source(file.read), CompressOptions(model=model_name))
    with progress_bar(name, 100, quiet, "%") as advance:
        job = Job(steps=steps, device=device, progress=advance, weight=100)
        figures = study.evaluate(model, parts, job, passes, seed)
    click.echo("\n".join(map(str, figures)))
    if plot:
        with files.atomic_output(plot, force) as file:
            file.write(study.plot(model, parts, figures, job, seed))


@click.command()
@click.option("--model", "model_name", metavar="NAME|PATH", required=True)
@click.option(
    "-n", "--count", type=click.IntRange(1, 1024), help="How many images, lines of text or molecules."
)
@click.option(
    "-o", "--output", type=common.FILE, help="Write here. Images go to a PNG grid, so they need it."
)
@steps_option
@seed_option
@common.force_option
@common.quiet_option
@common.jobs_option
@common.device_option
def sample(
    model_name: str,
    count: int | None,
    output: Path | None,
    steps: int | None,
    seed: int,
    force: bool,
    quiet: bool,
    jobs: int | None,
    device: str,
) -> None:
    """Draw new text, images or molecules from a model."""
    model, study = _study(model_name, "sample", device)
    if output:
        files.check_free(output, force)
    elif not {"alphabet", "charges"} & model.config.keys():
        raise InputError("images need a file; name a PNG with -o")
    began = time.monotonic()
    with progress_bar(model.name, 100, quiet, "%") as advance:
        drawn = study.sample(
            model, count, Job(steps=steps, device=device, progress=advance, weight=100), seed
        )
    content = _png_grid(drawn) if isinstance(drawn, Pixels) else to_bytes(drawn)
    if output is None:
        click.echo(content, nl=False)
        return
    with files.atomic_output(output, force) as file:
        file.write(content)
    say(f"{output}: samples of {model.name}, {time.monotonic() - began:.1f} s", quiet)


def _study(model_name: str, function: str, device: str) -> tuple[Model, Study]:
    model = store.load(model_name)
    if (study := study_of(model, function)) is None:
        raise InputError(
            f"{function} does not apply to {model.name}, which learns as it codes; compress a file instead"
        )
    from bfnzip.codecs.exact import check_device

    check_device(device)
    return model, study


def _png_grid(pixels: Pixels) -> bytes:
    from PIL import Image

    count, height, width, channels, depth = pixels.shape
    columns = math.ceil(math.sqrt(count))
    tiles = np.pad(pixels.samples * (255 // (2**depth - 1)), [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    grid = (
        tiles.reshape(-1, columns, height, width, channels)
        .swapaxes(1, 2)
        .reshape(-1, columns * width, channels)
    )
    content = io.BytesIO()
    Image.fromarray(grid[..., 0] if channels == 1 else grid).save(content, "PNG")
    return content.getvalue()
