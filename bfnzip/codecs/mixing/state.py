"""A mix model checked and laid out for the kernels, and the memory of one walk over some bytes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import zstandard

from bfnzip.codecs.kernels import CACHE_LINE, aligned
from bfnzip.codecs.mixing.facts import READER, Fact
from bfnzip.codecs.model import Model, bounded, bounded_rate

MOST_INPUTS, MOST_UNITS, MOST_SELECTORS, MOST_MATCHES, MOST_LANES = 48, 32, 8, 2, 256
MOST_CONTEXTS = MOST_INPUTS + MOST_SELECTORS
MOST_SIGNALS = MOST_INPUTS + MOST_UNITS + 1
MOST_PRIOR_BYTES = 2**27
FACTS_A_CONTEXT = 3
NODES = 16  # of a nibble's binary tree, numbered from 1
SLOT = 16  # bytes: a check, then a state for each of the 15 nodes of a nibble's binary tree
BUCKET = 4 * SLOT
PAGE = 4096
MARGIN = 32  # zeros before the first byte, and the furthest that a match is compared
HALVES = 17  # a high nibble, or a low one after each high one
RATES = ("selected", "settling", "memory", "output", "meaning", "threshold")


def new_slots(size: int) -> np.ndarray:
    return aligned(size, dtype=np.uint8, to=PAGE)


def _record(*fields: Any) -> np.dtype:
    """Padded to whole cache lines, so that vectors in the leading fields are aligned."""
    return np.dtype([*fields, ("padding", "u1", CACHE_LINE - np.dtype(list(fields)).itemsize % CACHE_LINE)])


# What the lanes share. The first six fields start as the model's weights, and some go on learning.
SHARED = _record(
    ("meanings", "f4", (MOST_INPUTS, 256, 2)),  # of each input's states: a logit and a confidence
    ("node_bias", "f4", (HALVES, MOST_UNITS, NODES)),
    ("byte_bias", "f4", (256, MOST_UNITS)),
    ("votes", "f4", (MOST_INPUTS, MOST_UNITS)),
    ("gates", "f4", (MOST_INPUTS, MOST_UNITS)),
    ("output", "f4", MOST_INPUTS + MOST_UNITS),
    ("confidences", "f4", (MOST_INPUTS, NODES)),
    ("contexts", "i8", (MOST_CONTEXTS, FACTS_A_CONTEXT)),  # adaptive, then prior, then selectors
    ("matches", "i8", MOST_MATCHES),  # the fact by which each is found
    *((name, "i8") for name in ("adaptive", "hashed", "inputs", "selectors", "units")),
    *((name, "i8") for name in ("structured", "stride", "span", "step", "taken")),
    *((f"{name}_rate", "f4") for name in RATES),
    ("followers", "u2", 256 + 65536),
)
LANE = _record(
    ("ones", "f4", NODES),  # the chance of a 1 at each node
    ("signals", "f4", (MOST_SIGNALS, NODES)),  # the inputs' logits, the units, and a constant
    ("states", "u1", (MOST_INPUTS, SLOT)),
    ("byte_keys", "i8", MOST_CONTEXTS),
    ("keys", "i8", MOST_CONTEXTS),
    ("places", "i8", MOST_CONTEXTS),  # of each context's slot, or of a selector's weights
    *((name, "i8", MOST_MATCHES) for name in ("listed", "source", "length", "misses")),
    ("half", "i8"),
    ("reader", READER),
)


def _facts(names: Sequence[str]) -> list[int]:
    return [Fact[str(name).upper()] for name in names]


def weight_shapes(inputs: int, units: int) -> dict[str, tuple[int, ...]]:
    return {
        "meanings": (inputs, 256, 2),
        "node_bias": (HALVES, units, NODES),
        "byte_bias": (256, units),
        "votes": (inputs, units),
        "gates": (inputs, units),
        "output": (inputs + units,),
    }


class Walk(NamedTuple):
    """The arguments that every kernel starts with."""

    shared: np.ndarray
    lanes: np.ndarray
    table: np.ndarray  # slots of bit histories
    prior: np.ndarray  # slots of the model's counts, never written
    selected: np.ndarray  # the weights that selectors choose
    places: np.ndarray  # where each hash last occurred, for each match
    seen: np.ndarray  # the bytes so far, each lane's at its own place


class Design:
    """Everything that a model's config decides, within the bounds that the kernels rely on."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        network = config["network"]
        adaptive, prior, matches = network["adaptive"], network["prior"], network["matches"]
        self.table_bits = bounded("table_bits", config["table_bits"], 16, 28)
        self.lanes = bounded("lanes", config["lanes"], 1, MOST_LANES)
        self.lane_bytes = bounded("lane_bytes", config["lane_bytes"], 1, 2**30)
        self.units = bounded("units", network["units"], 4, MOST_UNITS)
        if self.units % 4:
            raise ValueError("units must be a multiple of 4")
        self.adaptive, self.hashed = len(adaptive), len(adaptive) + len(prior)
        matched = bounded("the number of matches", len(matches), 1, MOST_MATCHES)
        self.inputs = bounded("the number of inputs", self.hashed + matched, 1, MOST_INPUTS)
        self.selectors = bounded("the number of selectors", len(config["selectors"]), 0, MOST_SELECTORS)

        self.shared = np.zeros(1, SHARED)
        for name in ("adaptive", "hashed", "inputs", "selectors", "units"):
            self.shared[name] = getattr(self, name)
        for number, context in enumerate([*adaptive, *prior, *config["selectors"]]):
            size = bounded("the number of facts in a context", len(context.split()), 1, FACTS_A_CONTEXT)
            self.shared["contexts"][0, number, :size] = _facts(context.split())
        self.shared["matches"][0, :matched] = _facts(matches)
        used = np.concatenate([self.shared["contexts"].ravel(), self.shared["matches"].ravel()])
        self.shared["structured"] = (used >= Fact.SKIP1).any()
        for name in RATES:
            self.shared[f"{name}_rate"] = bounded_rate(name, config["rates"][name])
        self.prior = new_slots(BUCKET)

    def start(self, span: int, lanes: int, stride: int) -> Walk:
        """Fresh memory for `lanes` runs of `span` bytes."""
        size = span * lanes
        shared, each = aligned(1, dtype=SHARED), aligned(lanes, dtype=LANE)
        shared[:] = self.shared
        shared["span"], shared["stride"] = span, stride
        shared["output_rate"] /= lanes  # all lanes step before any sees the effect
        each["reader"]["position"] = each["reader"]["line"] = MARGIN + span * np.arange(lanes)
        pages = min(size * self.adaptive * BUCKET, 2**self.table_bits) // PAGE + 1
        rows = min(size + 64, 1024) * self.selectors
        return Walk(
            shared,
            each,
            new_slots(pages * PAGE),
            self.prior,
            aligned(rows, self.inputs + self.units + 2, NODES),
            np.zeros((self.inputs - self.hashed, min(4 * size + 1, 2**22)), np.int32),
            np.zeros(MARGIN + size + 1, np.uint8),
        )


def load(model: Model) -> Design:
    """For `Model.built`."""
    try:
        design = Design(model.config)
        packed = model.weights["prior"].tobytes()
        size = bounded("the prior's size", zstandard.frame_content_size(packed), BUCKET, MOST_PRIOR_BYTES)
        design.prior = new_slots(size // BUCKET * BUCKET)
        zstandard.ZstdDecompressor().stream_reader(packed).readinto(design.prior.data)
    except zstandard.ZstdError as error:
        raise ValueError(error) from error
    for name, shape in weight_shapes(design.inputs, design.units).items():
        weight = model.weights[name]
        if weight.shape != shape or not np.isfinite(weight).all():
            raise ValueError(f"{name} must be finite and of shape {shape}")
        design.shared[name][0][tuple(map(slice, shape))] = weight
    return design
