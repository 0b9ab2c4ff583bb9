"""train. It imports torch only once it runs."""

import dataclasses
from pathlib import Path

import click

from bfnzip.cli import common
from bfnzip.cli.common import progress_bar, say
from bfnzip.compressor import files, store
from bfnzip.errors import InputError

FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("name", metavar="RECIPE")
@click.option(
    "--data", type=FOLDER, required=True, help="A folder that holds the recipe's data set, or shards."
)
@click.option("-o", "--output", type=common.FILE, help="The model file.  [default: RECIPE.safetensors]")
@click.option("--preset", type=click.Choice(["cpu", "gpu"]), help="[default: the one for the device]")
@click.option("--updates", type=click.IntRange(1), help="Train this long in all.  [default: the preset's]")
@click.option("--minutes", type=click.FloatRange(0), help="Stop at a checkpoint after this long.")
@click.option("--start-from", metavar="NAME|PATH", help="Begin with this model's weights.")
@click.option("--bfloat16", is_flag=True, help="Mixed precision, for CPUs that have it. CUDA always uses it.")
@click.option(
    "--write-shards", type=FOLDER, help="Only save the training data there, in files of up to 20 MB."
)
@common.force_option
@common.quiet_option
@common.jobs_option
@common.device_option
def train(
    name: str,
    data: Path,
    output: Path | None,
    preset: str | None,
    updates: int | None,
    minutes: float | None,
    start_from: str | None,
    bfloat16: bool,
    write_shards: Path | None,
    force: bool,
    quiet: bool,
    jobs: int | None,
    device: str,
) -> None:
    """Train a model by the RECIPE of a shipped one. Run it again to resume from OUTPUT.checkpoint."""
    from bfnzip.training import datasets
    from bfnzip.training.loop import Trainer
    from bfnzip.training.recipes import RECIPES

    if name not in RECIPES:
        raise InputError(f"there is no recipe {name}; there are {', '.join(RECIPES)}")
    recipe, output = RECIPES[name], output or Path(f"{name}.safetensors")
    if not write_shards:
        files.check_free(output, force)
    records = datasets.read_shards(data, name) or recipe.read(data)
    if write_shards:
        say(f"{write_shards}: {len(datasets.write_shards(records, write_shards, name))} shards", quiet)
        return
    plan = recipe.presets[preset or ("gpu" if device == "cuda" else "cpu")]
    plan = dataclasses.replace(
        plan, updates=updates or plan.updates, minutes=plan.minutes if minutes is None else minutes
    )
    start = store.load(start_from) if start_from else None
    checkpoint = output.with_name(output.name + ".checkpoint")
    trainer = Trainer(
        recipe, plan, records, device=device, bfloat16=bfloat16, start=start, checkpoint=checkpoint
    )
    with progress_bar(name, plan.updates, quiet, " updates", trainer.effort.updates) as advance:
        trainer.run(lambda _: advance(1))
    state = f"{trainer.effort.updates:,} of {plan.updates:,} updates, training loss {trainer.effort.loss:.4f}"
    if not trainer.finished:
        say(f"{checkpoint}: {state}; run the command again to go on", quiet)
        return
    with files.atomic_output(output, force, durable=True) as file:
        file.write(trainer.model().content)
    checkpoint.unlink()
    say(f"{output}: {state}", quiet)
