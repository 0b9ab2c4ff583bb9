"""Coding under an `Output`: the messages of a step, bins, and integers with many digits."""

import math

import numpy as np
import torch
from torch import Tensor

from bfnzip.codecs.bfn import gaussian_tables, lattice
from bfnzip.codecs.bfn.bins import ROUNDING, Bins
from bfnzip.codecs.bfn.chain import Step
from bfnzip.codecs.bfn.continuous import Output
from bfnzip.codecs.coder import Coder
from bfnzip.codecs.simd import LANES
from bfnzip.errors import ArchiveError

WIDEST_TABLE = 512
DOUBT = 1.3  # tables allow for an output this many times the input distribution's variance
CELL_TABLE = 96  # at 4 to 8 cells a deviation


def _flat(values: Tensor) -> np.ndarray:
    return values.flatten().cpu().contiguous().numpy()


def code_messages(
    coder: Coder, output: Output, before: np.ndarray, after: np.ndarray, step: Step, precision: float
) -> np.ndarray:
    """The lattice points `after` a step. `precision` is that of the input distribution `before` it."""
    bins, coded = output.bins, []
    scale, unit = 1 / bins.width if bins else 1.0, step.spacing / step.accuracy
    reach = math.sqrt(step.accuracy * (1 + DOUBT * step.accuracy / precision)) / step.spacing
    width = min(math.ceil(lattice.table_width(reach) / LANES) * LANES, WIDEST_TABLE)

    def observe(c: int, mean: Tensor, variance: Tensor) -> Tensor:
        zeros = before[c].ravel() / step.spacing
        origins, tables = gaussian_tables.receivers(
            zeros - (bins.count - 1) / 2 / (unit * scale) if bins else zeros,
            unit * scale,
            _flat(bins.position(mean) if bins else mean),
            _flat((variance * (scale * scale)).expand_as(mean)),
            scale / math.sqrt(step.accuracy),
            bins.count if bins else 0,
            width,
            bool(bins and bins.sums_narrow),
        )
        coded.append(lattice.code_with_escape(coder, tables, after[c].ravel(), origins))
        return torch.from_numpy((coded[c] - zeros) * unit).to(mean).reshape(mean.shape)

    output.walk(1 / step.accuracy, observe)
    return np.stack(coded).reshape(after.shape)


def code_bins(coder: Coder, output: Output, bins: Bins, numbers: np.ndarray) -> np.ndarray:
    """Bin numbers under the output, discretised."""
    coded = []

    def observe(c: int, mean: Tensor, variance: Tensor) -> Tensor:
        moments = _flat(bins.position(mean)), _flat(variance * (1 / (bins.width * bins.width)))
        origins, tables = gaussian_tables.outputs(*moments, bins.count)
        coded.append(lattice.code_with_escape(coder, tables, numbers[c].astype(np.int32).ravel(), origins))
        if coded[c].view(np.uint32).max() >= bins.count:
            raise ArchiveError("damaged archive: a value lies outside the model's bins")
        return bins.centre(torch.from_numpy(coded[c]).to(mean).reshape(mean.shape))

    output.walk(ROUNDING * bins.width * bins.width, observe)
    return np.stack(coded).reshape(numbers.shape)


def code_integers(coder: Coder, values: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """int64 values under Gaussians: a cell that is small beside the deviation, then uniform low bits.

    No value may lie 2^28 deviations from its mean.
    """
    bits = np.clip(np.frexp(deviations)[1] - 3, 0, 56).astype(np.int64)
    cell = (1 << bits).astype(np.float64)
    middles = (np.clip(means, -(2.0**61), 2.0**61) - (cell - 1) / 2) / cell
    bases, spreads = np.floor(middles).astype(np.int64), deviations / cell
    moments = (middles - bases).astype(np.float32), (spreads * spreads).astype(np.float32)
    origins, tables = gaussian_tables.receivers(
        np.zeros(len(means)), 1.0, *moments, math.sqrt(ROUNDING), 0, CELL_TABLE, False
    )
    cells = lattice.code_with_escape(coder, tables, ((values >> bits) - bases).astype(np.int32), origins)
    coded = (cells + bases) << bits
    for low in range(0, int(bits.max()), 16):
        more = bits > low
        sizes = 1 << np.minimum(bits[more] - low, 16)
        digits = (values[more] >> low) & (sizes - 1)
        coded[more] |= (
            coder.code_uniform(sizes.astype(np.int32), digits.astype(np.int32)).astype(np.int64) << low
        )
    return coded
