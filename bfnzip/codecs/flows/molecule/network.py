"""The perceptron: a trunk that sees the atom's surroundings, and a head for each coordinate.

Every sum runs in a fixed order. The heads' last layers go on learning while they code.
"""

from collections.abc import Mapping

import numpy as np

from bfnzip.codecs.kernels import Record, aligned, f32, helper, record
from bfnzip.codecs.simd import LANES, clamp, load, splat, spread, store, total

INPUTS, HINTS = 192, 128
FIRST, SECOND, HIDDEN = 192, 128, 128
COMPONENTS = LANES
OUTPUTS = 3 * COMPONENTS  # logits, offsets and log scales
LEARNING_RATE = 0.02
BLOCK = 4 * LANES  # outputs that are summed together
# Each layer is (block, input and then bias, output in the block).
NETWORK = record(
    first=("f4", (FIRST // BLOCK, INPUTS + 1, BLOCK)),
    second=("f4", (SECOND // BLOCK, FIRST + 1, BLOCK)),
    heads=("f4", (3, HIDDEN // BLOCK, SECOND + HINTS + 1, BLOCK)),
    ends=("f4", (3, 1, HIDDEN + 1, BLOCK)),
    lower=("f4", FIRST),
    upper=("f4", SECOND + HINTS),  # the trunk's output, then a head's hints
    hidden=("f4", HIDDEN),
    outputs=("f4", BLOCK),  # and then the direction in which to change them
    active=("u4", SECOND + HINTS),
)


def arranged(weights: Mapping[str, np.ndarray]) -> np.ndarray:
    """A model file's weights, as the float32 words of a NETWORK."""
    network = np.zeros(1, NETWORK)
    for name in ("first", "second", "heads", "ends"):
        layer = np.concatenate([weights[f"{name}.weight"], weights[f"{name}.bias"]], -2).astype(np.float32)
        *stack, blocks, rows, _ = NETWORK[name].shape
        if layer.shape != (*(stack or [1]), rows, OUTPUTS if name == "ends" else blocks * BLOCK):
            raise ValueError("a layer has the wrong shape")
        if not np.isfinite(layer).all():
            raise ValueError("a weight is not finite")
        layer = np.pad(layer, [(0, 0), (0, 0), (0, -layer.shape[-1] % BLOCK)])
        network[name] = layer.reshape(-1, rows, blocks, BLOCK).swapaxes(1, 2)
    return network.view(np.float32)


def new_network(words: np.ndarray) -> Record:
    memory = aligned(len(words))
    memory[:] = words
    return memory.view(NETWORK)[0]


@helper
def _layer(network: Record, x: np.ndarray, weights: np.ndarray, y: np.ndarray, least: float) -> None:
    """Most inputs are zero, and are skipped."""
    active, count, bias = network.active, 0, len(x)
    for i in range(len(x)):
        active[count] = i
        count += x[i] != 0
    for block in range(len(weights)):
        p, q = load(weights, (block, bias, 0)), load(weights, (block, bias, LANES))
        r, s = load(weights, (block, bias, 2 * LANES)), load(weights, (block, bias, 3 * LANES))
        for n in range(count):
            row = active[np.uint64(n)]
            value = spread(x, (row,))
            p, q = p + value * load(weights, (block, row, 0)), q + value * load(weights, (block, row, LANES))
            r += value * load(weights, (block, row, 2 * LANES))
            s += value * load(weights, (block, row, 3 * LANES))
        sums = (p, q, r, s)
        for n in range(4):
            store(y, (block * BLOCK + n * LANES,), clamp(sums[n], least, 1e4))


@helper
def run_trunk(network: Record, inputs: np.ndarray) -> None:
    _layer(network, inputs[:], network.first[:], network.lower[:], 0.0)
    _layer(network, network.lower[:], network.second[:], network.upper[:], 0.0)


@helper
def run_head(network: Record, coordinate: int, hints: np.ndarray) -> None:
    for i in range(HINTS):
        network.upper[SECOND + i] = hints[i]
    _layer(network, network.upper[:], network.heads[coordinate], network.hidden[:], 0.0)
    _layer(network, network.hidden[:], network.ends[coordinate], network.outputs[:], -1e4)


@helper
def learn(network: Record, coordinate: int) -> None:
    """A step of normalised least mean squares, along what `network.outputs` now holds."""
    weights, hidden, energy = network.ends[coordinate, 0], network.hidden, splat(1 / LANES)
    for i in range(0, HIDDEN, LANES):
        energy += load(hidden, (i,)) * load(hidden, (i,))
    step = f32(LEARNING_RATE) / total(energy)
    for i in range(HIDDEN + 1):
        value = step * hidden[i] if i < HIDDEN else step
        if value:
            for j in range(0, OUTPUTS, LANES):
                store(weights, (i, j), load(weights, (i, j)) + value * load(network.outputs, (j,)))
