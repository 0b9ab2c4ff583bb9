"""The flow and its base distribution, as tables for the coder.

The flow moves a value by its predicted centre. The base is a mixture of logistics and of spikes at the
candidates. A table has 32 bins around the centre, 5 ever wider ones on each side, and a slot for each
candidate. Central bins hold one value each unless the distribution is wide. Within a bin, values are uniform.
"""

from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.image.design import CANDIDATES, COMPONENTS, LOG_SCALE_RANGE, MEANS, OUTPUTS, SCALES
from bfnzip.codecs.flows.image.wavefront import (
    COUNT,
    FIRST_CANDIDATE,
    PREDICTION,
    SCALE,
    SPAN,
    VALUE,
    Wavefront,
)
from bfnzip.codecs.kernels import aligned, exp, inline, subroutine
from bfnzip.codecs.simd import (
    LANES,
    absolute,
    clamp,
    floor,
    if_equal,
    if_less,
    load,
    nearest_exponent,
    splat,
    spread,
    store,
    two_to,
)

TAIL, CENTRAL = 5, 32
BINS = CENTRAL + 2 * TAIL
SLOTS = BINS + CANDIDATES
FAR = 2**16
# Each bin's first value, in units from the centre, and the bin of each of the offsets -128 to 127.
EDGES = np.array(
    [-FAR, -92, -44, -28, -20, *range(-16, 17), 20, 28, 44, 92, *[FAR] * (CANDIDATES + 1)], np.float32
)
BIN_OF = np.searchsorted(EDGES, np.arange(-128, 128), "right") - 1
WIDEST = 9  # the mean distance from the centre, in units, at which the unit doubles
LEAST = 2.0**-24  # the smallest probability that the coder can hold
CENTRE, UNIT = OUTPUTS, OUTPUTS + 1


class Mixture(NamedTuple):
    parameters: np.ndarray  # (as the outputs, then CENTRE and UNIT; lane), with weights and inverse scales
    tables: np.ndarray  # (pixel, slot)
    cumulative: np.ndarray
    symbols: np.ndarray
    sizes: np.ndarray  # of the coded bins that hold several values
    offsets: np.ndarray  # of the values in them


def new_mixture(span: int) -> Mixture:
    integers = (np.zeros(span, np.int32) for _ in range(3))
    return Mixture(aligned(UNIT + 1, span), aligned(span, SLOTS), aligned(span, SLOTS + LANES), *integers)


@subroutine
def shape(mixture: Mixture, front: Wavefront, outputs: np.ndarray) -> None:
    """The network's outputs as distributions."""
    parameters, facts = mixture.parameters, front.facts
    for lane in range(0, front.now[SPAN], LANES):
        highest, total = splat(-1e9), splat(0)
        for k in range(MEANS):
            logit = load(outputs, (k, lane))
            if k >= COMPONENTS:
                logit = if_less(load(facts, (FIRST_CANDIDATE + k - COMPONENTS, lane)), 0, -1e9, logit)
            store(parameters, (k, lane), logit)
            highest = if_less(highest, logit, logit, highest)
        for k in range(MEANS):
            weight = exp(clamp(load(parameters, (k, lane)) - highest, -25, 0))
            store(parameters, (k, lane), weight)
            total += weight
        for k in range(MEANS):
            store(parameters, (k, lane), load(parameters, (k, lane)) / total)
        centre = share = distance = splat(0)
        scale = load(facts, (SCALE, lane))
        for k in range(COMPONENTS):
            mean = load(facts, (PREDICTION, lane)) + scale * clamp(
                load(outputs, (MEANS + k, lane)), -1e4, 1e4
            )
            width = scale * exp(clamp(load(outputs, (SCALES + k, lane)), *LOG_SCALE_RANGE))
            store(parameters, (MEANS + k, lane), mean)
            store(parameters, (SCALES + k, lane), 1 / width)
            centre, share = centre + load(parameters, (k, lane)) * mean, share + load(parameters, (k, lane))
        centre = clamp(floor(centre / share + 0.5), 0, front.top)
        for k in range(COMPONENTS):
            reach = absolute(load(parameters, (MEANS + k, lane)) - centre) + 1.39 / load(
                parameters, (SCALES + k, lane)
            )
            distance += load(parameters, (k, lane)) * reach
        widest_unit = max(front.top // CENTRAL, 1)
        store(parameters, (CENTRE, lane), centre)
        store(
            parameters,
            (UNIT, lane),
            two_to(nearest_exponent(clamp(distance / share * (1.414 / WIDEST), 1, widest_unit))),
        )


@inline
def _bin(parameters: np.ndarray, lane: int, value: float) -> int:
    offset = floor((value - parameters[CENTRE, lane]) / parameters[UNIT, lane])
    return BIN_OF[np.uint8(clamp(offset + np.float32(128), 0, 255))]


@inline
def _extent(parameters: np.ndarray, lane: int, bin: int, top: int) -> tuple[float, float]:
    """A bin's first value and its number of values."""
    centre, unit = parameters[CENTRE, lane], parameters[UNIT, lane]
    first = clamp(centre + unit * EDGES[np.uint8(bin)], 0, top + 1)
    return first, clamp(centre + unit * EDGES[np.uint8(bin + 1)], 0, top + 1) - first


@subroutine
def tabulate(mixture: Mixture, front: Wavefront) -> None:
    parameters, tables, cumulative, count = (
        mixture.parameters,
        mixture.tables,
        mixture.cumulative,
        front.now[COUNT],
    )
    for i in range(count):
        lane = front.lanes[i]
        for start in range(0, SLOTS, LANES):
            edges = (
                spread(parameters, (CENTRE, lane))
                + spread(parameters, (UNIT, lane)) * load(EDGES, (start,))
                - 0.5
            )
            # The lowest and highest values take all that lies beyond them.
            edges = if_less(edges, 0, -1e9, if_less(front.top, edges, 1e9, edges))
            below = splat(0)
            for k in range(COMPONENTS):
                z = (spread(parameters, (MEANS + k, lane)) - edges) * spread(parameters, (SCALES + k, lane))
                below += spread(parameters, (k, lane)) / (1 + exp(z))
            store(cumulative, (i, start), below)
        cumulative[i, SLOTS] = cumulative[i, SLOTS - 1]
    for i in range(count):
        for start in range(0, SLOTS, LANES):
            store(
                tables,
                (i, start),
                clamp(load(cumulative, (i, start + 1)) - load(cumulative, (i, start)), LEAST, 1),
            )
    for k in range(CANDIDATES):
        for i in range(count):
            lane = front.lanes[i]
            value, weight = front.facts[FIRST_CANDIDATE + k, lane], parameters[COMPONENTS + k, lane]
            if value >= 0:
                slot = _bin(parameters, lane, value)
                if parameters[UNIT, lane] > 1 or not TAIL <= slot < TAIL + CENTRAL:
                    # A spike is worth its own slot only if it beats a wide bin's share for one value.
                    own = BINS + _first_equal(front.facts, lane, value)
                    size = _extent(parameters, lane, slot, front.top)[1]
                    if size > 1 and (weight + tables[i, own]) * size > tables[i, slot]:
                        slot = own
                tables[i, slot] += weight


@inline
def _first_equal(facts: np.ndarray, lane: int, value: float) -> int:
    k = 0
    while k < CANDIDATES and facts[FIRST_CANDIDATE + k, lane] != value:
        k += 1
    return k


@subroutine
def choose(mixture: Mixture, front: Wavefront) -> None:
    """The encoder's symbols: each value's bin, or its candidate's slot if that is cheaper."""
    for i in range(front.now[COUNT]):
        lane = front.lanes[i]
        value = front.facts[VALUE, lane]
        slot = _bin(mixture.parameters, lane, value)
        size = _extent(mixture.parameters, lane, slot, front.top)[1]
        if size > 1:
            own = BINS + _first_equal(front.facts, lane, value)
            if own < SLOTS and mixture.tables[i, own] * size > mixture.tables[i, slot]:
                slot = own
        mixture.symbols[i] = slot


@subroutine
def list_wide_bins(mixture: Mixture, front: Wavefront) -> int:
    """Fills in `sizes` and, for an encoder, `offsets`. Gives their number."""
    wide = 0
    for i in range(front.now[COUNT]):
        lane = front.lanes[i]
        first, size = _extent(mixture.parameters, lane, mixture.symbols[i], front.top)
        mixture.sizes[wide], mixture.offsets[wide] = size, front.facts[VALUE, lane] - first
        wide += size > 1
    return wide


@subroutine
def invert(mixture: Mixture, front: Wavefront) -> None:
    """The values that the symbols stand for. Idle lanes get -1."""
    for lane in range(0, front.now[SPAN], LANES):
        store(front.facts, (VALUE, lane), -1)
    wide = 0
    for i in range(front.now[COUNT]):
        lane, symbol = front.lanes[i], mixture.symbols[i]
        value, size = _extent(mixture.parameters, lane, symbol, front.top)
        if symbol >= BINS:
            value = front.facts[FIRST_CANDIDATE + symbol - BINS, lane]
        elif size > 1:
            value, wide = value + float(mixture.offsets[wide]), wide + 1
        front.facts[VALUE, lane] = clamp(value, 0, front.top)


@subroutine
def differentiate(mixture: Mixture, front: Wavefront, outputs: np.ndarray) -> None:
    """Replaces the outputs by the gradient of -ln p(value), as `image_recipes.log_likelihood` defines it."""
    parameters, facts = mixture.parameters, front.facts
    for lane in range(0, front.now[SPAN], LANES):
        value, total = load(facts, (VALUE, lane)), splat(1e-20)
        for k in range(COMPONENTS):
            sharpness = load(parameters, (SCALES + k, lane))
            middle = (value - load(parameters, (MEANS + k, lane))) * sharpness
            upper, lower = middle + sharpness * 0.5, middle - sharpness * 0.5
            under = if_equal(value, front.top, 1, 1 / (1 + exp(0 - upper)))
            over = if_equal(value, 0, 1, 1 / (1 + exp(lower)))
            inside = if_equal(value * (front.top - value), 0, 1, clamp(1 - exp(0 - sharpness), 1e-7, 1))
            likely = clamp(under * over, 1e-15, 1) * inside * load(parameters, (k, lane))
            store(outputs, (k, lane), likely)
            store(outputs, (MEANS + k, lane), (over - under) * sharpness * load(facts, (SCALE, lane)))
            slope = upper * (1 - under) - lower * (1 - over) + sharpness * (1 - inside) / inside
            # A scale that has reached an end of its range is only ever drawn back.
            log_scale = load(outputs, (SCALES + k, lane))
            excess = log_scale - clamp(log_scale, *LOG_SCALE_RANGE)
            store(outputs, (SCALES + k, lane), if_equal(excess, 0, slope, excess))
            total += likely
        for k in range(COMPONENTS, MEANS):
            likely = if_equal(
                value, load(facts, (FIRST_CANDIDATE + k - COMPONENTS, lane)), load(parameters, (k, lane)), 0
            )
            store(outputs, (k, lane), likely)
            total += likely
        for k in range(MEANS):
            blame = load(outputs, (k, lane)) / total
            store(outputs, (k, lane), load(parameters, (k, lane)) - blame)
            if k < COMPONENTS:
                store(outputs, (MEANS + k, lane), load(outputs, (MEANS + k, lane)) * blame)
                store(outputs, (SCALES + k, lane), load(outputs, (SCALES + k, lane)) * blame)
        store(outputs, (OUTPUTS - 1, lane), 0)
        for k in range(OUTPUTS - 1):
            slope = clamp(load(outputs, (k, lane)), -8, 8)
            store(outputs, (k, lane), if_less(value, 0, 0, if_less(absolute(slope), 1e-7, 0, slope)))
