"""The sizes of a tensor model's network, and its weights as the kernels take them."""

import itertools
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.model import Model

FEATURES = 48
BINS, CANDIDATES = 27, 5
SLOTS = BINS + CANDIDATES  # the network has an output for each
MOST_ACTIVE, MOST_LOGIT = 64, 16
# An example for training is the features, each slot's mass before the network, and its share in the truth.
EXAMPLE = FEATURES + 2 * SLOTS


class Design(NamedTuple):
    first: np.ndarray  # (feature, hidden unit)
    second: np.ndarray  # (hidden unit, slot). Unit 0 is held at 1.
    learning_rate: float  # of the second layer, while coding


def shapes(hidden: int) -> list[tuple[int, int]]:
    return list(itertools.pairwise([FEATURES, hidden, SLOTS]))


def design_of(model: Model) -> Design:
    hidden, rate = model.config["network"]["hidden"], model.config["learning_rate"]
    layers = [model.weights[name].astype(np.float32) for name in ("first", "second")]
    if hidden not in range(32, 257, 32) or not 0 <= rate <= 1:
        raise ValueError("a size is out of range")
    if [layer.shape for layer in layers] != shapes(hidden):
        raise ValueError("a layer has the wrong shape")
    if not all((abs(layer) < 2**16).all() for layer in layers):
        raise ValueError("a weight is out of range")
    return Design(layers[0], layers[1], float(rate))
