"""One coordinate's distribution: a mixture of logistics, each located at an offset from its anchor."""

import math
from typing import Any

import numpy as np

from bfnzip.codecs.flows.molecule.channel import WIDTH, code_bits, code_symbol
from bfnzip.codecs.flows.molecule.chart import TORSION, wrapped
from bfnzip.codecs.flows.molecule.network import COMPONENTS
from bfnzip.codecs.kernels import Record, exp, f32, helper, inline, record
from bfnzip.codecs.simd import absolute, clamp, floor, if_less, load, store, total

LEAST_SCALE = 0.1  # in cells
LOG_SCALES = (-16, 3)
LOGITS = 18
ZOOMS = 6
MIXTURE = record(
    means=("f8", COMPONENTS),  # in cells, as are the scales
    scales=("f4", COMPONENTS),
    weights=("f4", COMPONENTS),
    strides=("f4", COMPONENTS),  # what one unit of an offset comes to
    gaps=("f4", COMPONENTS),  # from the means to some point of interest
    scratch=("f4", COMPONENTS),
    period="f8",  # zero but for a torsion
)


@helper
def shape(mixture: Record, outputs: np.ndarray, scene: Record, coordinate: int, step: float) -> None:
    """`training/molecule_network.py` has the same in torch. Offsets from anchors shrink with the scale."""
    log_units = load(scene.log_units, (coordinate, 0))
    scales = exp(clamp(load(outputs, (2 * COMPONENTS,)) + log_units, *LOG_SCALES))
    strides = if_less(0, load(scene.present, (coordinate, 0)), scales, exp(log_units))
    weights = exp(clamp(load(outputs, (0,)), -LOGITS, LOGITS))
    store(mixture.weights, (0,), weights / total(weights))
    store(mixture.scales, (0,), scales * f32(1 / step) + LEAST_SCALE)
    store(mixture.strides, (0,), strides * f32(1 / step))
    for k in range(COMPONENTS):
        offset = np.float64(outputs[COMPONENTS + k] * mixture.strides[k])
        mixture.means[k] = scene.anchors[coordinate, k] / step + offset
    mixture.period = 2 * math.pi / step if coordinate == TORSION else 0


@helper
def _measure_from(mixture: Record, point: float) -> None:
    turn = mixture.period / (2 * math.pi)
    for k in range(COMPONENTS):
        gap = point - mixture.means[k]
        mixture.gaps[k] = wrapped(gap / turn) * turn if turn else gap


@inline
def _below(gaps: Any, sharpness: Any, period: Any, whole: Any) -> Any:
    """Each component's distribution function. A turn of a torsion adds the `whole` mass that it holds."""
    turns = floor(gaps / period + 0.5)
    return turns * whole + 1 / (1 + exp((turns * period - gaps) * sharpness))


@helper
def code_cell(channel: Record, mixture: Record, count: int, truth: int) -> int:
    """Zooms in: each table is fine around the component that matters most in what is left of the range."""
    weights, sharpness = load(mixture.weights, (0,)), 1 / load(mixture.scales, (0,))
    period = f32(mixture.period or 1e15)
    whole = 2 / (1 + exp(sharpness * (-0.5 * period))) - 1
    low, high, masses = 0, count, weights
    for zoom in range(ZOOMS):
        store(mixture.scratch, (0,), masses * masses * sharpness)
        leader = 0
        for k in range(COMPONENTS):
            leader = k if mixture.scratch[k] > mixture.scratch[leader] else leader
        width = 1
        while width < 0.3 * mixture.scales[leader] and width < count:
            width *= 2
        if high - low <= (2 * width if zoom and width > 1 else 1) or total(masses) < 1e-6:
            break
        if zoom == 0 and mixture.period:
            low = int(max(min(mixture.means[leader], 1e15), -1e15)) - count // 2
            high, truth = low + count, low + (truth - low) % count
        _measure_from(mixture, (low + high) / 2)
        peak = (low + high) // 2 - int(clamp(mixture.gaps[leader], -1e12, 1e12))
        first = max(min(peak - (WIDTH // 2 - 1) * width, high - (WIDTH - 2) * width), low)
        middle = min(first + WIDTH // 2 * width, high)
        _measure_from(mixture, float(middle))
        gaps, table = load(mixture.gaps, (0,)), channel.tables[channel.row]
        start, before = low, _below(gaps + (low - middle), sharpness, period, whole)
        for symbol in range(WIDTH):
            end = min(first + symbol * width, high) if symbol < WIDTH - 1 else high
            table[symbol] = 0
            if end > start:
                after = _below(gaps + (end - middle), sharpness, period, whole)
                table[symbol] = clamp(total((after - before) * weights), 0, 2) + f32(3e-8)
                start, before = end, after
        symbol = code_symbol(channel, max(min((truth - first) // width + 1, WIDTH - 1), 0))
        low = min(first + (symbol - 1) * width, high - 1) if symbol else low
        high = max(min(first + symbol * width, high) if symbol < WIDTH - 1 else high, low + 1)
        after = _below(gaps + (high - middle), sharpness, period, whole)
        masses = clamp((after - _below(gaps + (low - middle), sharpness, period, whole)) * weights, 1e-12, 1)
    bits = 0
    while 1 << bits < high - low:
        bits += 1
    return (low + code_bits(channel, truth - low, bits)) % count


@helper
def gradient(mixture: Record, cell: int, outputs: np.ndarray) -> None:
    """Replaces `outputs` by the log-likelihood's gradient, scaled so that each moves in its own units."""
    _measure_from(mixture, cell + 0.5)
    weights, scales = load(mixture.weights, (0,)), load(mixture.scales, (0,))
    z = load(mixture.gaps, (0,)) / (scales + 0.2)
    tail = exp(0 - absolute(z))
    shares = clamp(weights * tail, 1e-15, 1) / ((1 + tail) * (1 + tail) * (scales + 0.2))
    shares = clamp(shares / total(shares), 1e-9, 1)
    pull = (1 - tail) / (1 + tail)
    toward = if_less(z, 0, 0 - pull, pull) * clamp(scales / load(mixture.strides, (0,)), 0, 1)
    store(outputs, (0,), shares - weights)
    store(outputs, (COMPONENTS,), 3 * shares * toward)
    store(outputs, (2 * COMPONENTS,), 0.7 * shares * clamp(absolute(z) * pull - 1, -1, 4))
