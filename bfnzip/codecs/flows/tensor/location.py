"""The location flow: each key is coded by its offset from a prediction, in one walk that writes or reads."""

import math
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.tensor import base, evidence, fit, neighbours, network, ranges, recall
from bfnzip.codecs.flows.tensor.design import EXAMPLE, FEATURES, SLOTS, Design
from bfnzip.codecs.flows.tensor.evidence import COLUMN_MEAN, COMMONEST, LEAST, Past
from bfnzip.codecs.flows.tensor.keys import Column, commonest, sample
from bfnzip.codecs.flows.tensor.line import Line, line_of, value_of
from bfnzip.codecs.flows.tensor.neighbours import CONSTANT, NORTH, TARGET, Taps
from bfnzip.codecs.flows.tensor.ranges import Stream
from bfnzip.codecs.flows.tensor.recall import u64
from bfnzip.codecs.kernels import hashed, kernel, lean_kernel
from bfnzip.codecs.wire import Fields, varints

EXPONENT_BIAS = 32
DISTRUST = 0.25  # how much of a number's own error lessens its weight in the fits
EDGE_KINDS = 16  # first, second, inner or last in a row; in the first row or not; in the first slab or not
NO_EXAMPLES = np.empty((0, EXAMPLE), np.float32)
STATE = np.dtype(
    [
        ("terms", "f8", fit.TERMS),
        ("work", "f8", (fit.TERMS, fit.TERMS)),
        ("evidence", evidence.EVIDENCE),
        ("base", base.BASE),
    ]
)


class Start(NamedTuple):
    """The stream's header."""

    first: int
    commonest: int  # 1 + a key that is often repeated, or 0
    exponent: int  # of the first errors' size

    @classmethod
    def of(cls, keys: np.ndarray, line: Line) -> "Start":
        key, count = commonest(sample(keys))
        steps = np.sort(np.abs(np.diff(_values_of(line, keys[:16]), append=0)))
        exponent = math.frexp(steps[len(steps) // 2])[1] + EXPONENT_BIAS
        return cls(int(keys[0]), key + 1 if count > 2 else 0, max(exponent, 0))

    @classmethod
    def read(cls, fields: Fields, top: int) -> "Start":
        return cls._make(fields.number("an array's start", 0, most) for most in (top, top + 1, 96))


def encode(
    keys: np.ndarray, column: Column, design: Design, limit: int, examples: np.ndarray = NO_EXAMPLES
) -> bytes | None:
    """None if it would take `limit` bytes. `examples` is filled from evenly spaced keys that are no holes."""
    start, stream = Start.of(keys, line_of(column)), ranges.writer(limit)
    _code(stream, keys, column, design, start, examples)
    return None if (coded := ranges.finish(stream)) is None else varints(*start) + coded


def decode(data: bytes, column: Column, design: Design) -> np.ndarray:
    start = Start.read(fields := Fields(data), column.top)
    blank = np.zeros(math.prod(column.sides), np.int64)
    return _code(ranges.reader(fields.rest()), blank, column, design, start, NO_EXAMPLES)


def _code(
    stream: Stream, keys: np.ndarray, column: Column, design: Design, start: Start, examples: np.ndarray
) -> np.ndarray:
    sides, count, line = column.sides, len(keys), line_of(column)
    margin, size = neighbours.margin(sides), math.ldexp(1, start.exponent - EXPONENT_BIAS) + LEAST
    values = np.zeros((1 + len(column.earlier), count + 2 * margin))
    first, common = _values_of(line, np.array([start.first, max(start.commonest - 1, 0)]))
    values[0, : margin + 1] = first
    for row, numbers in zip(values[1:], column.earlier, strict=True):
        row[margin:-margin] = numbers - numbers[0]
    past = Past(
        np.concatenate([np.full(margin + 1, start.first), keys[1:]]),
        values.ravel(),
        np.full(margin + count, size, np.float32),
        recall.contexts_of(column, margin),
        recall.holes_of(column, margin),
        np.full(sides[-1] if len(sides) > 1 else 1, size, np.float32),
        recall.new_table(count),
        recall.new_table(count),
    )
    state = np.zeros(1, STATE)
    seen, slots = state["evidence"], state["base"]
    seen["sizes"], seen["shares"] = size, evidence.FIRST_SHARES
    seen["near"], seen["axes"] = neighbours.near(sides), len(sides)
    slots["candidates"][0, COMMONEST], slots["values"][0, COMMONEST] = start.commonest - 1, common
    # Few numbers cannot settle many weights, and in a plane the last block of them gains nothing.
    terms = fit.BLOCK * (1 + (count > 300) + (count > 2000) + (count > 8000 and len(sides) != 2))
    taps = neighbours.taps(sides, len(column.earlier), values.shape[1], terms)
    fits = np.zeros(EDGE_KINDS if len(sides) > 1 else 1, fit.FIT)
    fits["idle"] = len(sides) > 1  # only sound and the like change fast enough to need every batch
    rows = sides[-2] if len(sides) > 1 else 0
    _walk(stream, line, past, taps, state, fits, network.new_network(design, count), margin, rows, examples)
    return past.keys[margin:]


@kernel
def _values_of(line: Line, keys: np.ndarray) -> np.ndarray:
    values = np.empty(len(keys))
    for i, key in enumerate(keys):
        values[i] = value_of(line, key)
    return values


@lean_kernel
def _walk(
    stream: Stream,
    line: Line,
    past: Past,
    taps: Taps,
    states: np.ndarray,
    fits: np.ndarray,
    net: network.Network,
    margin: int,
    rows: int,
    examples: np.ndarray,
) -> None:
    """`rows` is the number in a slab, or 0 if there is only one axis."""
    state, keys, values, width = states[0], past.keys, past.values, len(past.column_means)
    seen, slots, terms = state.evidence, state.base, state.terms
    lowest, highest = value_of(line, 0), value_of(line, line.top)
    x = y = z = taken = 0
    for i in range(margin + 1, len(keys)):
        edge, reference = 0, i - 1
        if rows:
            x += 1
            if x == width:
                x, y, z = (0, y + 1, z) if y + 1 < rows else (0, 0, 1)
                reference = i - seen.near[NORTH]
            edge = (3 if x == width - 1 else min(x, 2)) + 4 * min(y, 1) + 8 * z
        if len(past.holes) and past.holes[u64(i)]:
            keys[u64(i)], values[u64(i)] = keys[u64(reference)], values[u64(reference)]
            past.errors[u64(i)] = seen.sizes[COLUMN_MEAN - 1]
            seen.repeat += seen.repeat > 0
            continue
        evidence.nominate(seen, slots, past, i)
        origin = values[u64(reference)]
        for block in range(u64(len(taps.to) // fit.BLOCK)):
            for within in range(fit.BLOCK):
                j = u64(block * fit.BLOCK + within)
                terms[j] = values[u64(i + taps.to[j])] - origin
        for k in range(u64(len(taps.others))):
            j, anchor = u64(taps.others[k, 0]), u64((reference & taps.others[k, 1]) + taps.others[k, 2])
            terms[j] = values[u64(i + taps.to[j])] - values[anchor]
        terms[TARGET], terms[CONSTANT] = 0, 1
        steady, apart, blend = fit.predict(fits[u64(edge)], terms)
        location = min(origin + blend, highest) if origin + blend > lowest else lowest
        scale = evidence.scale_of(seen, past, i, x, location, apart)
        scale = base.place(slots, line, location, scale, lowest, highest)
        pattern = evidence.describe(seen, slots, past, i, location, apart, scale)
        favoured = hashed(4 * slots.centre, slots.keys) & len(net.rows) - network.PATTERNS - 1
        tables = (u64(pattern), u64(network.PATTERNS + favoured * (slots.keys < 4)))
        is_example = taken * (len(keys) - margin) < (i - margin) * len(examples)
        for k in range(FEATURES + SLOTS if is_example else 0):
            examples[taken, k] = seen.features[k] if k < FEATURES else slots.mass[k - FEATURES]
        network.reweight(net, seen.features, tables, slots.mass)

        keys[u64(i)] = key = base.code(stream, slots, line, keys[u64(i)])
        values[u64(i)] = value = value_of(line, key)
        if ranges.is_full(stream):
            return

        for k in range(SLOTS if is_example else 0):
            examples[taken, FEATURES + SLOTS + k] = slots.truth[k]
        taken += is_example
        network.learn(net, tables, slots.mass, slots.truth, seen.seen)
        evidence.learn(seen, slots, past, i, x, value - location, scale)
        terms[TARGET] = value - origin
        weight = 1 / (scale + abs(value - location) * DISTRUST)
        fit.learn(fits[u64(edge)], terms, len(taps.to), steady, apart, weight, state.work)
