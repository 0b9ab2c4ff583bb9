"""train. It imports torch only once it runs."""

import dataclasses
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from bfnzip.cli import common
from bfnzip.cli.common import progress_bar, say
from bfnzip.codecs.job import Job
from bfnzip.compressor import files, store
from bfnzip.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from bfnzip.training.recipe import Preset, Recipe

FOLDER = click.Path(file_okay=False, path_type=Path)
OWN_MINUTES = 5


@click.command()
@click.argument("name", metavar="RECIPE")
@click.option(
    "--data",
    type=click.Path(exists=True, path_type=Path),
    help="A folder or a file of your own, or a folder with the recipe's public data set or its shards.",
)
@click.option("--dataset", metavar="NAME|PATH", help="A Hugging Face data set, on the hub or local.")
@click.option("--subset", help="The data set's configuration.")
@click.option("--split", default="train", show_default=True, help="The data set's split.")
@click.option("--column", help="The data set's column.  [default: the only one that is no label]")
@click.option(
    "--validation",
    type=click.FloatRange(0, 0.5, min_open=True),
    default=0.1,
    show_default=True,
    metavar="SHARE",
    help="How much of your own data to hold out.",
)
@click.option("-o", "--output", type=common.FILE, help="The model file.  [default: RECIPE.safetensors]")
@click.option("--preset", type=click.Choice(["cpu", "gpu"]), help="[default: the one for the device]")
@click.option("--updates", type=click.IntRange(1), help="Train this long in all.  [default: the preset's]")
@click.option(
    "--minutes",
    type=click.FloatRange(0),
    help=f"On your own data, without --updates: train this long (default {OWN_MINUTES})."
    " Otherwise: stop at a checkpoint after this long.",
)
@click.option("--start-from", metavar="NAME|PATH", help="Begin with this model's weights.")
@click.option("--bfloat16", is_flag=True, help="Mixed precision, for CPUs that have it. CUDA always uses it.")
@click.option(
    "--write-shards", type=FOLDER, help="Only save a public data set there, in files of up to 20 MB."
)
@common.force_option
@common.quiet_option
@common.jobs_option
@common.device_option
def train(**choices: Any) -> None:
    """Train a model by the RECIPE of a shipped one. Run it again to resume from OUTPUT.checkpoint.

    For several processes: torchrun --nproc-per-node N -m bfnzip train ...
    """
    if (choices["data"] is None) == (choices["dataset"] is None):
        raise click.UsageError("give --data or --dataset, and not both")
    from bfnzip.training import ranks

    with ranks.joined(choices["device"]):
        choices["output"] = choices["output"] or Path(f"{choices['name']}.safetensors")
        choices["quiet"] |= ranks.rank() > 0
        Run(**choices).train(writes=ranks.rank() == 0)


@dataclasses.dataclass(frozen=True)
class Run:
    name: str
    data: Path | None
    dataset: str | None
    subset: str | None
    split: str
    column: str | None
    validation: float
    output: Path
    preset: str | None
    updates: int | None
    minutes: float | None
    start_from: str | None
    bfloat16: bool
    write_shards: Path | None
    force: bool
    quiet: bool
    jobs: int | None
    device: str

    @property
    def checkpoint(self) -> Path:
        return self.output.with_name(self.output.name + ".checkpoint")

    def train(self, writes: bool) -> None:
        from bfnzip.cli.own_model import OwnData
        from bfnzip.training import datasets
        from bfnzip.training.loop import Trainer
        from bfnzip.training.recipes import RECIPES

        if self.name not in RECIPES:
            raise InputError(f"there is no recipe {self.name}; there are {', '.join(RECIPES)}")
        recipe, own, quiet = RECIPES[self.name], None, self.quiet
        if not self.write_shards:
            self._check_output()
        start = store.load(self.start_from) if self.start_from else None
        if not (records := self._public_records(recipe)):
            own = OwnData(self._own_files(), recipe, self.validation, start)
            say(f"{self.name}: {own}", quiet)
            recipe, records = own.recipe, own.recipe.records_of(own.kept)
        elif self.write_shards:
            shards = datasets.write_shards(records, self.write_shards, self.name) if writes else []
            say(f"{self.write_shards}: {len(shards)} shards", quiet)
            return
        plan = self._plan(recipe, is_own=own is not None)
        trainer = Trainer(
            recipe,
            plan,
            records,
            device=self.device,
            bfloat16=self.bfloat16,
            start=start,
            checkpoint=self.checkpoint,
        )
        with progress_bar(self.name, 100, quiet, "%", shown := 100 * trainer.done) as advance:

            def report(_: object) -> None:
                nonlocal shown
                advance(100 * trainer.done - shown)
                shown = 100 * trainer.done
                if own:
                    own.watch(trainer)

            trainer.run(report)
        planned = "" if plan.seconds is not None else f" of {plan.updates:,}"
        state = f"{trainer.effort.updates:,}{planned} updates, training loss {trainer.effort.loss:.4f}"
        if not trainer.finished:
            say(f"{self.checkpoint}: {state}; run the command again to go on", quiet)
        elif writes:
            job = Job(threads=self.jobs or os.cpu_count() or 1, device=self.device)
            model, size = own.best_model(trainer, self.output.stem, job) if own else (trainer.model(), 0)
            with files.atomic_output(self.output, self.force, durable=True) as file:
                file.write(model.content)
            self.checkpoint.unlink()
            if model.training["updates"] < trainer.effort.updates:
                state += f"; the weights after {model.training['updates']:,} did better, and were kept"
            say(f"{self.output}: {state}", quiet)
            for line in own.report(model, size, job) if own and not quiet else ():
                say(line, quiet)

    def _check_output(self) -> None:
        files.check_free(self.output, self.force)
        if not self.output.parent.is_dir():
            raise InputError(f"there is no folder {self.output.parent}")
        source = Path(self.data or str(self.dataset))
        if self.output.exists() and source.exists() and self.output.samefile(source):
            raise InputError("the output is the same file as the data")

    def _public_records(self, recipe: "Recipe") -> "list[np.ndarray]":
        """Empty if the data is the user's own."""
        from bfnzip.compressor import samples
        from bfnzip.training import datasets

        try:
            if self.data is None or not self.data.is_dir():
                raise datasets.NotFound("shards are made from a folder with a recipe's public data set")
            if records := datasets.read_shards(self.data, self.name) or recipe.read(self.data):
                return records
            public = map(io.BytesIO, recipe.files(self.data))
            return recipe.records_of(list(samples.parts_in(public, self.name)))
        except datasets.NotFound:
            if self.write_shards:
                raise
            return []

    def _own_files(self) -> Iterator[IO[bytes]]:
        from bfnzip.training import hugging_face, own_data

        if self.data is None or hugging_face.is_saved(self.data):
            return hugging_face.files_in(self.dataset or str(self.data), self.subset, self.split, self.column)
        return own_data.files_in(self.data, but=[self.output, self.checkpoint])

    def _plan(self, recipe: "Recipe", is_own: bool) -> "Preset":
        plan = recipe.presets[self.preset or ("gpu" if self.device == "cuda" else "cpu")]
        if is_own and not self.updates:
            length = OWN_MINUTES if self.minutes is None else self.minutes
            return dataclasses.replace(plan, seconds=60 * length, minutes=None)
        minutes = plan.minutes if self.minutes is None else self.minutes
        return dataclasses.replace(plan, updates=self.updates or plan.updates, minutes=minutes)
