"""Keys as symbols, for masks, labels and the like, whose order says little.

A key is coded a bit at a time from the top. Each bit is predicted by counters in several contexts, whose
logits are mixed.
"""

import math
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.tensor import neighbours, ranges, recall
from bfnzip.codecs.flows.tensor.keys import Column
from bfnzip.codecs.flows.tensor.ranges import Stream
from bfnzip.codecs.flows.tensor.recall import u64
from bfnzip.codecs.kernels import ODD, aligned, exp, f32, hashed, inline, lean_kernel, log
from bfnzip.codecs.simd import LANES, clamp, load, store, total

CONTEXTS = LANES // 2  # each gives two inputs
# The contexts: none; ever more neighbours; the place in the row; the columns before; the latest repeat.
NESTED, PLACE, BESIDE, REPEAT = 4, 5, 6, 7
MOST_BITS, BITS_OF_WIDE = 18, 12
MOST_TABLE_BITS = 21
MEMORY, FLAT_MEMORY = 8192, 65536  # of counters
MIXING_RATE = 0.001


class Tables(NamedTuple):
    keys: np.ndarray  # after a margin
    contexts: np.ndarray
    holes: np.ndarray
    repeats: np.ndarray
    distances: np.ndarray  # of the neighbours
    ends: np.ndarray  # how many of them each NESTED context has
    counters: np.ndarray  # (slot, the chance of a 1 less a half; the count)
    weights: np.ndarray  # (bit, whether a repeat is under way, input)
    inputs: np.ndarray  # (2, input)
    slots: np.ndarray  # (the context's hash; its counter, context)


def raw_bits(top: int) -> int:
    """The low bits of wide keys, which are not modelled."""
    return top.bit_length() - BITS_OF_WIDE if top.bit_length() > MOST_BITS else 0


def encode(keys: np.ndarray, column: Column, limit: int) -> bytes | None:
    """None if it would take `limit` bytes."""
    _code(stream := ranges.writer(limit), keys, column)
    return ranges.finish(stream)


def decode(data: bytes, column: Column) -> np.ndarray:
    return _code(ranges.reader(data), np.zeros(math.prod(column.sides), np.int64), column)


def _code(stream: Stream, keys: np.ndarray, column: Column) -> np.ndarray:
    sides, raw, margin = column.sides, raw_bits(column.top), neighbours.margin(column.sides)
    bits = column.top.bit_length() - raw
    ends = (4, 8, 14, 24) if bits == 1 else (1, 2, 4, 8) if bits <= 5 else (1, 2, 3, 4)
    weights = aligned(bits, 2, LANES)
    weights[..., :CONTEXTS] = 0.2
    tables = Tables(
        np.concatenate([np.zeros(margin, np.int64), keys]),
        recall.contexts_of(column, margin),
        recall.holes_of(column, margin),
        recall.new_table(len(keys)),
        np.array(neighbours.nearest(sides)),
        np.array(ends),
        aligned(1 << min((16 * bits * len(keys)).bit_length(), MOST_TABLE_BITS), 2),
        weights,
        aligned(2, LANES),
        np.zeros((2, CONTEXTS), np.int64),
    )
    _walk(stream, tables, margin, sides[-1] if len(sides) > 1 else 1, column.top, raw)
    return tables.keys[margin:]


@inline
def _count(counter: np.ndarray, one: bool, memory: int) -> None:
    counter[0] += (f32(one) - f32(0.5) - counter[0]) / (counter[1] + f32(1.5))
    counter[1] = min(counter[1] + f32(1), f32(memory))


@lean_kernel
def _walk(stream: Stream, tables: Tables, margin: int, width: int, top: int, raw: int) -> None:
    keys, contexts, holes, repeats, distances, ends, counters, weights, inputs, slots = tables
    bits, x = len(weights), -1
    repeat = length = recent = run = mixed_keys = 0
    forgotten = min(2 * bits, 22)  # bits of `recent` that each key shifts out: it spans 3 to 32 keys
    for i in range(margin, len(keys)):
        x = x + 1 if x + 1 < width else 0
        if len(holes) and holes[u64(i)]:
            keys[u64(i)] = keys[u64(i - 1)]
            continue
        beside = contexts[u64(i)] if len(contexts) else keys[u64(i - distances[1])] >> raw
        run = run + 1 if keys[u64(i - 1)] == keys[u64(i - 2)] else 0
        is_flat = top == 1 and run > 2
        for k in range(u64(ends[-1] if is_flat else 0)):
            is_flat &= keys[u64(i - distances[k])] == keys[u64(i - 1)]
        if is_flat:  # most of a mask is, and there one counter does as well in a fraction of the time
            counter = counters[u64(hashed(beside, keys[u64(i - 1)] + 2 * (run > 64)) & len(counters) - 1)]
            same = ranges.code_bit(stream, 0.5 + counter[0], keys[u64(i)] == keys[u64(i - 1)])
            keys[u64(i)] = keys[u64(i - 1)] ^ (not same)
            _count(counter, same, FLAT_MEMORY)
            length, repeat = length * (keys[u64(repeat)] == keys[u64(i)]), repeat + 1
            continue
        recent = (recent << forgotten) + hashed(0, keys[u64(i - 1)])
        found = recall.exchange(repeats, hashed(recent, 0), i)
        repeat = repeat if length else found
        expected = keys[u64(repeat)] >> raw
        context = done = 0
        for c in range(NESTED):
            for k in range(u64(done), u64(ends[c])):
                context = context * 0x3D4D51CB + (keys[u64(i - distances[k])] >> raw)
            slots[0, c + 1], done = hashed(context * CONTEXTS, c), ends[c]
        slots[0, PLACE], slots[0, BESIDE] = hashed(ODD, x), hashed(2 * ODD, beside)
        strength = min(length, 3) + (length > 7) + (length > 31) + (length > 127) + (length > 1023)

        key, node = keys[u64(i)], 1
        haste = f32(MIXING_RATE + 0.02 / (1 + mixed_keys / 1024))
        mixed_keys += 1
        for bit in range(bits - 1, -1, -1):
            if (2 * node + 1 << bit) - (1 << bits) > top >> raw:
                node *= 2
                continue
            following = int(repeat > 0 and (expected | 1 << bits) >> bit + 1 == node)
            slots[0, REPEAT] = hashed(3 * ODD, following * (1 + 2 * strength + (expected >> bit & 1)))
            for c in range(CONTEXTS):
                place = bit if c == REPEAT else node
                slots[1, c] = slot = (slots[0, c] + place * 5) & len(counters) - 1
                lean = counters[u64(slot), 0]
                inputs[0, c], inputs[0, CONTEXTS + c] = (f32(0.500001) + lean) / (f32(0.500001) - lean), 1
                inputs[1, CONTEXTS + c] = lean * min(counters[u64(slot), 1], f32(8)) * f32(0.4)
            mixed = log(load(inputs, (0, 0))) + load(inputs, (1, 0))
            chosen = (bit, following if length > 15 else 0, 0)
            chance = f32(1) / (f32(1) + exp(-total(mixed * load(weights, chosen))))
            one = ranges.code_bit(stream, float(chance), key >> raw + bit & 1 == 1)
            error = f32(one) - chance
            if abs(error) > 1e-5:
                store(weights, chosen, clamp(load(weights, chosen) + mixed * (error * haste), -8, 8))
            for c in range(CONTEXTS):
                _count(counters[u64(slots[1, c])], one, MEMORY)
            node = 2 * node + one
        high = node - (1 << bits) << raw
        keys[u64(i)] = key = high + ranges.code_uniform(stream, min(1 << raw, top + 1 - high), key - high)
        length = length + 1 if repeat and keys[u64(repeat)] == key else 0
        repeat += 1
        if ranges.is_full(stream):
            return
