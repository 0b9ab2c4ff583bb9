"""Gaussians on the integers, with probabilities in proportion to the density. Units are lattice steps."""

import math

import numpy as np

from bfnzip.codecs.coder import Coder
from bfnzip.codecs.kernels import exp, f32, kernel
from bfnzip.errors import ArchiveError

# A character takes thousands of draws, so even a loss of 1e-5 bits on each would show.
REACH = 5.2  # deviations each side of a mean that a table covers
ESCAPE_MASS = 2e-7
HALF_WORD = 2**16


def table_width(deviation: float) -> int:
    return math.ceil(2 * REACH * deviation) + 1


def code_draw(coder: Coder, points: np.ndarray, means: np.ndarray, deviation: float) -> np.ndarray:
    """Points that the encoder draws by popping them, and that are therefore always within reach."""
    width = table_width(deviation)
    origins, tables = _gaussians(means.ravel(), deviation, width)
    symbols = points.ravel() - origins
    if coder.writing and symbols.view(np.uint32).max() >= width:
        raise ArchiveError("damaged archive: a draw lies where no encoder makes one")
    return (coder.code(tables, symbols) + origins).reshape(means.shape)


def code_mixture(
    coder: Coder, points: np.ndarray, means: np.ndarray, deviation: float, shift: float, weights: np.ndarray
) -> np.ndarray:
    """Any points, under Gaussians that lie at `means + shift` with probability `weights`, else at `means`."""
    escape = table_width(deviation) + math.ceil(shift)
    origins, tables = _mixtures(means, deviation, shift, weights, escape)
    return code_with_escape(coder, tables, points, origins)


def code_with_escape(coder: Coder, tables: np.ndarray, points: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """Any int32 points. A table starts at its origin, and its last entry stands for all the others."""
    escape = tables.shape[1] - 1
    symbols = coder.code(tables, np.minimum((points - origins).view(np.uint32), escape).view(np.int32))
    coded = symbols + origins
    if symbols.max() == escape:
        far = symbols == escape
        halves = points[far].astype("<i4").view("<u2").astype(np.int32)
        coded[far] = coder.code_uniform(np.full_like(halves, HALF_WORD), halves).astype("<u2").view("<i4")
    return coded


@kernel
def _gaussians(means: np.ndarray, deviation: float, width: int) -> tuple[np.ndarray, np.ndarray]:
    origins = np.empty(len(means), np.int32)
    tables = np.empty((len(means), width), np.float32)
    for i in range(len(means)):
        origins[i] = min(max(np.floor(means[i] - width / 2 + 1), -(2.0**30)), 2.0**30)
        for j in range(width):
            tables[i, j] = origins[i] + j - means[i]
    # One flat loop vectorises well, where many short ones would not.
    flat, curvature = tables.ravel(), f32(-0.5 / (deviation * deviation))
    for j in range(len(flat)):
        flat[j] = exp(flat[j] * flat[j] * curvature)
    return origins, tables


@kernel
def _mixtures(
    means: np.ndarray, deviation: float, shift: float, weights: np.ndarray, escape: int
) -> tuple[np.ndarray, np.ndarray]:
    origins = np.empty(len(means), np.int32)
    tables, shares = (
        np.empty((len(means), escape + 1), np.float32),
        np.empty((len(means), escape + 1), np.float32),
    )
    for i in range(len(means)):
        origins[i] = min(max(np.floor(means[i] - REACH * deviation + 0.5), -(2.0**30)), 2.0**30)
        for j in range(escape + 1):
            tables[i, j], shares[i, j] = origins[i] + j - means[i], weights[i]
    flat, share, curvature = tables.ravel(), shares.ravel(), f32(-0.5 / (deviation * deviation))
    for j in range(len(flat)):
        near, far = flat[j], flat[j] - f32(shift)
        flat[j] = (f32(1) - share[j]) * exp(near * near * curvature) + share[j] * exp(far * far * curvature)
    for i in range(len(means)):
        tables[i, escape] = ESCAPE_MASS * deviation
    return origins, tables
