"""A Llama-style transformer over a sliding window. A token's logits never depend on its batch."""

from typing import Any, NamedTuple

import numpy as np

from bfnzip.codecs.kernels import aligned, exp, f32, inline, lean_kernel, subroutine
from bfnzip.codecs.lm.products import TILE, largest, multiply, round_row, set_output
from bfnzip.codecs.lm.weights import Matrices, Weights, blank_matrices, floats
from bfnzip.codecs.simd import LANES, load, splat, sqrt, store, total


class Memory(NamedTuple):
    """The keys and values of each lane's window, by lane, layer and shared head.

    Slot 0 keeps the first token for good, since heads rest their attention there. The others are a ring.
    """

    keys: Matrices
    values: Matrices  # with units of one, as theirs are by slot
    value_units: np.ndarray
    first_keys: np.ndarray  # not yet turned


class Scratch(NamedTuple):
    """The first five have a row for each token, and the rest one for each head that shares its keys."""

    stream: np.ndarray
    narrow: np.ndarray
    wide: np.ndarray
    turns: np.ndarray
    rounded: np.ndarray
    heads: np.ndarray
    scores: np.ndarray


def new_memory(weights: Weights, lanes: int, longest: int) -> Memory:
    count, size = lanes * weights.layers * weights.shared_heads, weights.head_size
    slots = min(weights.window, -(-longest // LANES) * LANES)
    values = blank_matrices(count, size, slots)
    values.units[:] = 1
    return Memory(blank_matrices(count, slots, size), values, aligned(count, slots), aligned(count, size))


def logits_after(
    weights: Weights, memory: Memory, tokens: np.ndarray, lanes: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """A row for each token. Each lane's tokens come in order, and threads may share out the lanes."""
    rows, group = len(tokens), weights.heads // weights.shared_heads
    widest = max(weights.mixed.units.shape[1], weights.widened.units.shape[1], weights.window)
    scratch = Scratch(
        floats(weights.embedding[tokens]),
        aligned(rows, widest),
        aligned(rows, widest),
        np.empty((rows, 2, weights.head_size)),
        np.empty((max(rows, group), widest + TILE), np.int16),
        aligned(group, weights.head_size),
        aligned(group, weights.window),
    )
    logits = aligned(rows, len(weights.embedding))
    _forward(weights, memory, scratch, lanes, positions, logits)
    return logits


@inline
def _matrix(matrices: Matrices, number: int) -> Any:
    return matrices.tiles[number], matrices.units[number]


@subroutine
def _find_turn(steps: np.ndarray, position: int, turn: np.ndarray) -> None:
    """The cosines, then the sines, of `position` steps of each frequency, by repeated squaring."""
    half = len(turn) // 2
    for i in range(half):
        cosine, sine, x, y, rest = 1.0, 0.0, steps[i], steps[half + i], position
        while rest:
            if rest & 1:
                cosine, sine = cosine * x - sine * y, cosine * y + sine * x
            x, y, rest = x * x - y * y, 2 * x * y, rest >> 1
        turn[i], turn[half + i] = cosine, sine


@subroutine
def _turn(source: np.ndarray, head: int, turn: np.ndarray, out: np.ndarray) -> None:
    half = len(turn) // 2
    for i in range(half):
        x, y = source[head * len(turn) + i], source[head * len(turn) + half + i]
        out[i], out[half + i] = x * turn[i] - y * turn[half + i], x * turn[half + i] + y * turn[i]


@subroutine
def _attend(
    weights: Weights, memory: Memory, scratch: Scratch, row: int, shared: int, number: int, position: int
) -> None:
    """Stores a token's key and value for one shared head, and answers the queries that share it."""
    size, heads, scores, rounded = weights.head_size, scratch.heads, scratch.scores, scratch.rounded
    keys, values, mixed = _matrix(memory.keys, number), _matrix(memory.values, number), scratch.wide[row]
    key_head, turn = weights.heads + shared, scratch.turns[row, 0]
    slot = 1 + (position - 1) % (weights.window - 1) if position else 0
    _turn(mixed, key_head, turn, heads[0])
    set_output(keys, slot, heads, 0, rounded)
    if position == 0:
        _turn(mixed, key_head, turn, memory.first_keys[number])
    elif position >= weights.window:  # the first token moves along, just behind the ring
        _turn(memory.first_keys[number], 0, scratch.turns[row, 1], heads[0])
        set_output(keys, 0, heads, 0, rounded)
    for i in range(size):
        heads[0, i] = mixed[(key_head + weights.shared_heads) * size + i]
    memory.value_units[number, slot] = round_row(heads, 0, size, 127, rounded)
    for i in range(size):
        values[0][i // LANES, slot // 2, 2 * (i % LANES) + slot % 2] = rounded[0, i]

    filled = min(position + 1, weights.window)
    slots, sharpness = -(-filled // LANES) * LANES, f32(1) / sqrt(size)
    for head in range(len(heads)):
        _turn(mixed, shared * len(heads) + head, turn, heads[head])
    multiply(heads, size, keys, slots, scores, rounded)
    for head in range(len(heads)):
        for empty in range(filled, slots):
            scores[head, empty] = -np.inf
        top, sums = largest(scores[head, :slots]), splat(0)
        for i in range(0, slots, LANES):
            shares = exp((load(scores, (head, i)) - top) * sharpness)
            store(scores, (head, i), shares * load(memory.value_units, (number, i)))
            sums += shares
        inverse = f32(1) / total(sums)
        for i in range(0, slots, LANES):
            store(scores, (head, i), load(scores, (head, i)) * inverse)
    multiply(scores, slots, values, size, heads, rounded)
    for head in range(len(heads)):
        for i in range(0, size, LANES):
            store(scratch.narrow, (row, (shared * len(heads) + head) * size + i), load(heads, (head, i)))


@subroutine
def _normalise(scratch: Scratch, gains: np.ndarray, epsilon: float) -> None:
    for row in range(len(scratch.stream)):
        squares = splat(0)
        for i in range(0, len(gains), LANES):
            squares += load(scratch.stream, (row, i)) * load(scratch.stream, (row, i))
        scale = f32(1) / sqrt(total(squares) / f32(len(gains)) + f32(epsilon))
        for i in range(0, len(gains), LANES):
            store(scratch.narrow, (row, i), load(scratch.stream, (row, i)) * scale * load(gains, (i,)))


@subroutine
def _apply(matrices: Matrices, layer: int, scratch: Scratch, out: np.ndarray) -> None:
    inputs, outputs = 2 * matrices.tiles.shape[2], matrices.units.shape[1]
    multiply(scratch.narrow, inputs, _matrix(matrices, layer), outputs, out, scratch.rounded)


@subroutine
def _add_to_stream(matrices: Matrices, layer: int, scratch: Scratch) -> None:
    stream = scratch.stream
    _apply(matrices, layer, scratch, scratch.wide)
    for row in range(len(stream)):
        for i in range(0, stream.shape[1], LANES):
            store(stream, (row, i), load(stream, (row, i)) + load(scratch.wide, (row, i)))


@lean_kernel
def _forward(
    weights: Weights,
    memory: Memory,
    scratch: Scratch,
    lanes: np.ndarray,
    positions: np.ndarray,
    logits: np.ndarray,
) -> None:
    wide, inner = scratch.wide, weights.widened.units.shape[1] // 2
    for row, position in enumerate(positions):
        _find_turn(weights.steps, position, scratch.turns[row, 0])
        _find_turn(weights.steps, max(position + 1 - weights.window, 0), scratch.turns[row, 1])
    for layer in range(weights.layers):
        _normalise(scratch, weights.gains[2 * layer], weights.epsilon)
        _apply(weights.mixed, layer, scratch, wide)
        for shared in range(weights.shared_heads):
            for row, position in enumerate(positions):
                number = (lanes[row] * weights.layers + layer) * weights.shared_heads + shared
                _attend(weights, memory, scratch, row, shared, number, position)
        _add_to_stream(weights.attended, layer, scratch)
        _normalise(scratch, weights.gains[2 * layer + 1], weights.epsilon)
        _apply(weights.widened, layer, scratch, wide)
        for row in range(len(positions)):
            for i in range(0, inner, LANES):
                gate = load(wide, (row, i))
                store(scratch.narrow, (row, i), gate / (1 + exp(0 - gate)) * load(wide, (row, inner + i)))
        _add_to_stream(weights.narrowed, layer, scratch)
    _normalise(scratch, weights.gains[2 * weights.layers], weights.epsilon)
    _apply(weights.output, 0, scratch, logits)
