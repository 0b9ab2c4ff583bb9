"""Measures everything, and writes the tables and plots into the manual."""

import datetime
import importlib.metadata
import os
import platform
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import click
import imagecodecs
import torch

from bench import flows, formats, geobfn, kinds, latency, memory, papers, public, report, table3, tensors
from bench.report import DOCS, Run
from bfnzip.training.datasets import NotFound

BUILD = DOCS.parent / "build"


def machine(run: Run) -> str:
    cpus = Path("/proc/cpuinfo")
    facts = (
        dict(re.findall(r"^(model name|cpu family)\s*: (.*)", cpus.read_text(), re.M))
        if cpus.exists()
        else {}
    )
    name = ", family ".join(filter(None, map(facts.get, ("model name", "cpu family")))) or platform.machine()
    packages = ("bfnzip", "numba", "torch", "zstandard", "brotli", "pyppmd", "pcodec", "blosc2")
    versions = ", ".join(f"{package} {importlib.metadata.version(package)}" for package in packages)
    return (
        f"A {run.pick('full', 'quick')} run of {datetime.date.today()}, on {os.cpu_count()} cores ({name}, "
        f"{torch.backends.cpu.get_cpu_capability()}), with Python {platform.python_version()},\n{versions} "
        f"and {imagecodecs.jpegxl_version()}."
    )


QUICK = [
    *(machine, papers.models, kinds.text, kinds.images, kinds.molecules, kinds.arrays),
    *(papers.text8_bfn, papers.mnist_bfn, papers.cifar10_bfn, geobfn.qm9_bfn),
]
SLOW = [
    *(latency.latency, latency.first_run, memory.memory, tensors.two_cores),
    *(tensors.each_array, tensors.weights, tensors.own_models),
    *(papers.photo_bfn, table3.table3, geobfn.qm9_samples, papers.cifar10_flow, papers.image_likelihood),
    *(flows.addition, flows.full_rank, flows.potts, flows.text8_flows, flows.treebank),
    *(formats.zlib_levels, formats.encoders, formats.png_files, formats.containers, formats.jpegs),
]
SECTIONS: dict[str, Callable[[Run], str]] = {section.__name__: section for section in QUICK + SLOW}


@click.command(help=__doc__)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with the test sets.  [default: fetch the public ones into build/data]",
)
@click.option("--quick", is_flag=True, help="Only the main tables, on small inputs.")
@click.option(
    "--only", multiple=True, type=click.Choice(list(SECTIONS)), help="Leave the other tables as they are."
)
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder of the pages.  [default: docs, or for a quick run build/docs]",
)
def main(data: Path | None, quick: bool, only: tuple[str, ...], output: Path | None) -> None:
    if not shutil.which("zpaq"):
        raise click.ClickException("the peer zpaq is not on the PATH")
    if data is None:
        public.fetch(data := BUILD / "data")
    run = Run(data, output or (BUILD / "docs" if quick else DOCS), quick)
    if run.output.resolve() != DOCS.resolve() and not (only and (run.output / "benchmarks.md").exists()):
        shutil.copytree(DOCS, run.output, ignore=shutil.ignore_patterns("plots"), dirs_exist_ok=True)
    pages = {name: page for page in run.output.glob("*.md") for name in report.regions(page)}
    torch.set_num_threads(1)
    for name in only or SECTIONS:
        try:
            is_left_out = quick and not only and SECTIONS[name] not in QUICK
            content = "Not measured in a quick run." if is_left_out else SECTIONS[name](run)
        except NotFound:
            content = "Not measured, for lack of the data."
        report.fill(pages[name], name, content)
    click.echo(run.output / "benchmarks.md")


if __name__ == "__main__":
    main()
