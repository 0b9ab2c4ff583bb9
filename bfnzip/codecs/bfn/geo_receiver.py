"""GeoBFN's side of the chain. x is a list of batches, each of molecules of one size.

The state lists every batch's coordinates, in an orthonormal basis of the zero centre-of-mass space, and
then every batch's charges. Basis vector k sets atom k against the atoms before it (Helmert's basis).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from bfnzip.codecs.bfn.chain import Chain, Step
from bfnzip.codecs.bfn.continuous import Output
from bfnzip.codecs.bfn.continuous_receiver import code_bins, code_integers, code_messages
from bfnzip.codecs.bfn.geobfn import PRIOR_PRECISION, GeoBFN
from bfnzip.codecs.bfn.molecule_row import MOST_SPAN, UNITS, Batch
from bfnzip.codecs.coder import Coder

CENTRE_DEVIATION = 1.5  # in angstrom, about the origin
PAIRS_AT_ONCE = 2**13  # keeps the network's tensors in cache


def to_basis(positions: np.ndarray) -> np.ndarray:
    k = np.arange(1, positions.shape[1])[:, None]
    return (np.cumsum(positions[:, :-1], 1) - k * positions[:, 1:]) / np.sqrt(k * (k + 1))


def from_basis(coefficients: np.ndarray) -> np.ndarray:
    k = np.arange(1, coefficients.shape[1] + 1)[:, None]
    scaled = coefficients / np.sqrt(k * (k + 1))
    positions = np.zeros((len(scaled), len(k) + 1, 3))
    positions[:, :-1] = np.cumsum(scaled[:, ::-1], 1)[:, ::-1]
    positions[:, 1:] -= k * scaled
    return positions


class Guess(NamedTuple):
    """The output for one batch, as float64."""

    positions: np.ndarray
    variance: np.ndarray  # of each molecule's coordinates
    charges: np.ndarray
    charge_variances: np.ndarray


class GeoReceiver:
    """It learns the batches' shapes from `signal`, which the chain calls first."""

    def __init__(self, bfn: GeoBFN, steps: int, device: str) -> None:
        self._bfn, self._steps, self._device, self.betas = bfn, steps, device, bfn.schedule.betas(steps)
        self._shapes: list[tuple[int, ...]] = []
        self._coordinates = 0

    def signal(self, x: Sequence[Batch]) -> np.ndarray:
        coordinates = _joined([to_basis(batch.angstroms()) for batch in x])
        self._shapes, self._coordinates = [batch.elements.shape for batch in x], len(coordinates)
        charges = self._bfn.bins.centre(torch.from_numpy(_joined([batch.elements - 1.0 for batch in x])))
        return np.concatenate([coordinates, charges.numpy()])[None]

    def receive(self, coder: Coder, before: np.ndarray, after: np.ndarray, step: Step) -> np.ndarray:
        guesses, cut = self._guesses(before[0], step.number - 1), self._coordinates
        means = [to_basis(guess.positions) for guess in guesses]
        variances = [np.broadcast_to(g.variance, mean.shape) for g, mean in zip(guesses, means, strict=True)]
        outputs = (Output(_tensor(means)[None], [[_tensor(variances)]], None), self._charges(guesses))
        precision = PRIOR_PRECISION + self.betas[step.number - 1]
        return _joined(
            [
                code_messages(coder, output, before[:, span], after[None, span], step, precision)
                for output, span in zip(outputs, (slice(cut), slice(cut, None)), strict=True)
                if output.mean.numel()
            ]
        )

    def reconstruct(self, coder: Coder, state: np.ndarray, x: Sequence[Batch]) -> list[Batch]:
        guesses = self._guesses(state[0], self._steps)
        numbers = _joined([batch.elements - 1 for batch in x])[None]
        elements = code_bins(coder, self._charges(guesses), self._bfn.bins, numbers)[0] + 1
        return [
            Batch(_code_positions(coder, batch, guess), found.reshape(batch.elements.shape), batch.decimals)
            for batch, guess, found in zip(x, guesses, self._by_batch(elements, 0, 1), strict=True)
        ]

    def _by_batch(self, flat: np.ndarray, fewer: int, axes: int) -> list[np.ndarray]:
        shapes = [(molecules, atoms - fewer, axes) for molecules, atoms in self._shapes]
        pieces = np.split(flat, np.cumsum(np.prod(shapes, 1))[:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]

    def _guesses(self, state: np.ndarray, done: int) -> list[Guess]:
        beta, progress = (
            torch.tensor([value], dtype=torch.float32, device=self._device)
            for value in (self.betas[done], done / self._steps)
        )
        guesses, (coordinates, charges) = [], np.split(state, [self._coordinates])
        for coefficients, sums in zip(
            self._by_batch(coordinates, 1, 3), self._by_batch(charges, 0, 1), strict=True
        ):
            whole = torch.tensor(
                np.dstack([from_basis(coefficients), sums]), dtype=torch.float32, device=self._device
            )
            found = []
            for some in whole.split(max(PAIRS_AT_ONCE // whole.shape[1] ** 2, 1)):
                outputs = self._bfn.output(some, beta, progress)
                found.append(
                    [moment for output in outputs for moment in (output.mean[0], output.covariance[0][0])]
                )
            moments = (
                torch.cat(column).nan_to_num().cpu().double().numpy() for column in zip(*found, strict=True)
            )
            guesses.append(Guess(*moments))
        return guesses

    def _charges(self, guesses: Sequence[Guess]) -> Output:
        variances = _tensor([guess.charge_variances for guess in guesses])
        return Output(_tensor([guess.charges for guess in guesses])[None], [[variances]], self._bfn.bins)


def _code_positions(coder: Coder, batch: Batch, guess: Guess) -> np.ndarray:
    """The sum of each molecule's positions, then its atoms given that sum, which leaves the last one free."""
    molecules, atoms = batch.elements.shape
    units = np.broadcast_to(UNITS[batch.decimals][:, None], (molecules, 3))

    def code(values: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
        return code_integers(coder, values.ravel(), means.ravel(), deviations.ravel()).reshape(molecules, 3)

    left = code(batch.positions.sum(1), 0 * units, CENTRE_DEVIATION * atoms * units)
    expected, positions = np.clip(guess.positions, -MOST_SPAN, MOST_SPAN), np.empty_like(batch.positions)
    expected_left = np.cumsum(expected[:, ::-1], 1)[:, ::-1]
    variance = np.clip(guess.variance[:, 0], 1e-10, 1e4)
    for atom, count in enumerate(range(atoms, 1, -1)):
        means = left / count + (expected[:, atom] - expected_left[:, atom] / count) * units
        positions[:, atom] = code(
            batch.positions[:, atom], means, np.sqrt(variance * (1 - 1 / count)) * units
        )
        left = left - positions[:, atom]
    positions[:, -1] = left
    return positions


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([array.ravel() for array in arrays])


def _tensor(arrays: Sequence[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(_joined(arrays)).float()


def receiver_of(bfn: GeoBFN, steps: int, device: str) -> tuple[GeoReceiver, Chain]:
    """What codes with `bfn`, whose network must be in exact form."""
    receiver = GeoReceiver(bfn, steps, device)
    return receiver, Chain(receiver.betas)
