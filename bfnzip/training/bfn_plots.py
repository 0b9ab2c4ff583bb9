"""A BFN's cost against time, and the receiver's view of one item as the messages arrive."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.figure
import numpy as np
import torch
from matplotlib.axes import Axes
from torch import Generator, Tensor

from bfnzip.codecs import alphabet
from bfnzip.codecs.bfn import continuous, discrete, geobfn
from bfnzip.codecs.model import Model
from bfnzip.training.studies import Figure

VIEWS = 9
LETTERS, LINE = 96, 16  # of a text that are shown, and on each line


def draw(
    model: Model, bfn: Any, x: Tensor, figures: Sequence[Figure], steps: int, generator: Generator
) -> bytes:
    """A PNG. The views are of the first item of `x`."""
    family = model.config["family"]
    views = list(
        bfn.transmit((1, *bfn.tiles(x).shape[1:]), steps, generator, x[:, :, :1])
        if family == "image"
        else (_molecule_views if family == "molecule" else _discrete_views)(bfn, x[:1], steps, generator)
    )
    page = matplotlib.figure.Figure((12, 7), layout="constrained")
    halves = page.add_gridspec(2)
    top, bottom = (page.add_subfigure(half) for half in (halves[0], halves[1]))
    _costs(top.subplots(), model.name, figures)
    shown = np.unique(np.linspace(0, len(views) - 1, VIEWS).round().astype(int))
    grid = bottom.subplots(2, len(shown), subplot_kw={"xticks": [], "yticks": []})
    for column, step in zip(grid.T, shown, strict=True):
        column[0].set_title(f"step {step}")
        for axes, view in zip(column, views[step], strict=True):
            _show(axes, model, view[0].cpu().numpy())
    grid[0, 0].set_ylabel("input")
    grid[1, 0].set_ylabel("output")
    page.savefig(content := io.BytesIO(), format="png")
    return content.getvalue()


def _costs(axes: Axes, name: str, figures: Sequence[Figure]) -> None:
    for figure in figures:
        axes.stairs(
            np.array(figure.curve) * figure.scale, np.linspace(0, 1, len(figure.curve) + 1), label=str(figure)
        )
    axes.set(title=name, xlabel="time, as a share of the steps", xlim=(0, 1))
    axes.set_ylabel(f"{figures[0].measure} per {figures[0].unit}, per unit of time")
    axes.legend(title="each is its curve's area plus the reconstruction loss")


def _accuracies(bfn: Any, steps: int, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
    """The progress at each step, and the accuracy that the next adds."""
    for progress, later in (torch.arange(steps + 2, device=device).clamp(max=steps) / steps).unfold(0, 2, 1)[
        ..., None
    ]:
        yield progress, bfn.schedule.beta(later) - bfn.schedule.beta(progress)


def _discrete_views(
    bfn: discrete.DiscreteBFN, x: Tensor, steps: int, generator: Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    state = torch.zeros((*x.shape, bfn.classes), device=x.device)
    for progress, accuracy in _accuracies(bfn, steps, x.device):
        yield state.softmax(-1), bfn.log_output(state, progress).exp()
        state = discrete.update(state, discrete.sender(x, accuracy, bfn.classes, generator))


def _molecule_views(
    bfn: geobfn.GeoBFN, x: Tensor, steps: int, generator: Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    state = torch.zeros_like(x)
    for progress, accuracy in _accuracies(bfn, steps, x.device):
        beta = bfn.schedule.beta(progress)
        means = [output.expected()[0] for output in bfn.output(state, beta, progress)]
        yield state / (geobfn.PRIOR_PRECISION + beta), torch.cat(means, -1)
        state = state + geobfn.centred(continuous.flow(x, accuracy, generator))


def _show(axes: Axes, model: Model, view: np.ndarray) -> None:
    config = model.config
    if config["family"] == "text":
        text = alphabet.to_text(view[0, :LETTERS].argmax(-1), config["alphabet"]).decode("latin-1")
        lines = "\n".join(text[i : i + LINE] for i in range(0, len(text), LINE))
        axes.text(0.5, 0.5, lines, family="monospace", size=8, ha="center", va="center", parse_math=False)
    elif config["family"] == "molecule":
        reach = config["charges"] * config["charge_spacing"] / 2
        axes.scatter(view[:, 0], view[:, 1], c=view[:, 3], cmap="turbo", vmin=-reach, vmax=reach)
        axes.set(xlim=(-5, 5), ylim=(-5, 5), aspect="equal")
    else:
        shades = view[..., 1] if config["family"] == "two-valued" else view / (config["bins"] - 1)
        axes.imshow(shades, "gray", vmin=0, vmax=1)
