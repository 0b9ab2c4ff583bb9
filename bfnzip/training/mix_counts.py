"""What a mix model's training counts: the prior, and the evidence that its network learns from."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np

from bfnzip.codecs.instructions import prefetch
from bfnzip.codecs.kernels import kernel, lean_kernel, within
from bfnzip.codecs.mixing import evidence
from bfnzip.codecs.mixing.codec import stride_of
from bfnzip.codecs.mixing.facts import Fact
from bfnzip.codecs.mixing.segments import nibbles_of
from bfnzip.codecs.mixing.state import BUCKET, SLOT, Design, Walk, new_slots

COUNT_LEVELS = np.array([1, 2, 3, 5, 9, 21, 61, 250])
LOGIT_STEP, LOGIT_LEVELS = 0.45, 15
PASSAGE = 2**16  # nibbles; a context is worth more for being in several passages
SMOOTHING = 3
CONTEXTS_A_PASS = 3
TALLY = np.dtype(
    [("key", "i8"), ("counts", "u2", 16), ("total", "i4"), ("gain", "f4"), ("last", "i4"), ("passages", "i4")]
)


@lean_kernel
def _survey(walk: Walk, nibbles: np.ndarray, rows: np.ndarray) -> None:
    shared, lane, (table, prior, _, places, seen) = walk.shared[0], walk.lanes[0], walk[2:]
    for step, nibble in enumerate(nibbles):
        evidence.aim(shared, lane, table, prior)
        evidence.gather(shared, lane, table, prior, seen)
        for depth in range(4):
            node, bit = evidence.edge(nibble, depth)
            row = rows[4 * step + depth]
            for i in range(shared.inputs):
                row[i] = lane.states[i, node]
            row[-4], row[-3], row[-2], row[-1] = lane.half, node, lane.reader.facts[Fact.LAST1], bit
        evidence.remember(shared, lane, table, nibble)
        evidence.take_in(shared, lane, places, seen, nibble)
        evidence.move_on(shared, lane, places, seen)


def survey(design: Design, text: bytes) -> np.ndarray:
    """A row for each bit: every input's state, then the half, the node, the last byte and the bit."""
    rows = np.empty((8 * len(text), design.inputs + 4), np.uint8)
    _survey(design.start(len(text), 1, stride_of(text)), nibbles_of(text, len(text), 1)[1:], rows)
    return rows


@lean_kernel
def _novel_keys(walk: Walk, nibbles: np.ndarray, first: int, keys: np.ndarray, count: int) -> int:
    """Adds to the `count` keys of the contexts from `first` on, each with its nibble in the low bits.

    What a long match predicts is left out: a file teaches its own repeats.
    """
    shared, lane, places, seen = walk.shared[0], walk.lanes[0], walk.places, walk.seen
    for step, nibble in enumerate(nibbles):
        byte = nibbles[step & ~1] << 4 | nibbles[step | 1]
        if lane.length[0] < 16 or lane.reader.facts[Fact.EXPECTED] != 1 + byte:
            for c in range(len(keys)):
                keys[c, count] = lane.keys[first + c] & ~15 | nibble
            count += 1
        evidence.take_in(shared, lane, places, seen, nibble)
        evidence.move_on(shared, lane, places, seen)
    return count


@kernel
def _tally(keys: np.ndarray, tallies: np.ndarray, homes: np.ndarray) -> None:
    """Counts the nibbles of each context. `tallies` has room to spare."""
    for i, key in enumerate(keys):
        prefetch(tallies, within(keys[min(i + 16, len(keys) - 1)], len(tallies)))
        home = within(key, len(tallies))
        while tallies[home].total and tallies[home].key != key & ~15:
            home = (home + 1) % len(tallies)
        tally, homes[i] = tallies[home], home
        if tally.counts[key & 15] == 65535:
            for nibble in range(16):
                tally.counts[nibble] -= tally.counts[nibble] // 2
            tally.total = tally.counts.sum()
        tally.key = key & ~15
        tally.counts[key & 15] += 1
        tally.total += 1
        tally.passages += tally.last != 1 + i // PASSAGE
        tally.last = 1 + i // PASSAGE


@kernel
def _judge(
    keys: np.ndarray, tallies: np.ndarray, homes: np.ndarray, chances: np.ndarray, price: float
) -> None:
    """Finds what each context saves, in nats, on nibbles left out in turn. Adopts those worth `price`."""
    for adopt in (False, True):
        for i, key in enumerate(keys):
            prefetch(tallies, homes[min(i + 16, len(keys) - 1)])
            tally = tallies[homes[i]]
            chance = (tally.counts[key & 15] - 1 + SMOOTHING * chances[i]) / (tally.total - 1 + SMOOTHING)
            if not adopt:
                tally.gain += np.log(0.9 * chance / chances[i] + 0.1) * (1 - 0.9 / tally.passages)
            elif tally.gain > price:
                chances[i] = chance


@kernel
def _place(keys: np.ndarray, states: np.ndarray, prior: np.ndarray) -> None:
    """Earlier contexts win a full bucket."""
    for i, key in enumerate(keys):
        bucket = within(key, len(prior) // BUCKET) * BUCKET
        for slot in range(bucket, bucket + BUCKET, SLOT):
            if not prior[slot]:
                prior[slot] = evidence.check_of(key)
                for node in range(1, SLOT):
                    prior[slot + node] = states[i, node - 1]
            if prior[slot] == evidence.check_of(key):
                break


def _states(counts: np.ndarray) -> np.ndarray:
    """For nodes 1 to 15: 32 times the level of the count, plus the level of the logit. Zero if unseen."""
    edges = np.hstack(
        [counts.reshape(len(counts), 2**depth, 16 >> depth).sum(2, "f4") for depth in (1, 2, 3, 4)]
    )
    zeros, ones = edges[:, ::2], edges[:, 1::2]
    level = np.searchsorted(COUNT_LEVELS, zeros + ones, "right") - 1
    sure = np.sign(ones - zeros) * LOGIT_LEVELS  # one value for all unanimous counts packs better
    logit = np.round(np.log((ones + 0.4) / (zeros + 0.4)) / LOGIT_STEP).clip(
        1 - LOGIT_LEVELS, LOGIT_LEVELS - 1
    )
    return np.where(level < 0, 0, 32 * level + 16 + np.where(zeros * ones, logit, sure)).astype(np.uint8)


def _keys_by_context(design: Design, texts: Sequence[bytes]) -> Iterator[np.ndarray]:
    """`_novel_keys` of all the texts. A pass finds only a few contexts' keys, to save memory."""
    keys = np.empty((CONTEXTS_A_PASS, 2 * sum(map(len, texts))), np.int64)
    for first in range(design.adaptive, design.hashed, CONTEXTS_A_PASS):
        rows, count = keys[: design.hashed - first], 0
        for text in texts:
            walk, nibbles = design.start(len(text), 1, 0), nibbles_of(text, len(text), 1)[1:]
            count = _novel_keys(walk, nibbles, first, rows, count)
        yield from rows[:, :count]


def _worthy(keys: np.ndarray, chances: np.ndarray, price: float) -> np.ndarray:
    distinct = 1 + np.count_nonzero(np.diff(np.sort(keys) >> 4))
    tallies, homes = np.zeros(distinct * 3 // 2 + 1, TALLY), np.empty(len(keys), np.int32)
    _tally(keys, tallies, homes)
    _judge(keys, tallies, homes, chances, price)
    return tallies[tallies["gain"] > price]


def with_prior(design: Design, texts: Sequence[bytes], price: float) -> Design:
    """`design` with the counts of each context that saves `price` nats over the contexts listed before it."""
    chances = np.full(2 * sum(map(len, texts)), 1 / 16, np.float32)
    chosen = [_worthy(keys, chances, float(price)) for keys in _keys_by_context(design, texts)]
    kept = np.concatenate(chosen)
    kept = kept[np.argsort(-kept["gain"], kind="stable")]
    design = copy.copy(design)
    design.prior = new_slots((len(kept) // 3 + 1) * BUCKET)
    _place(kept["key"].copy(), _states(kept["counts"]), design.prior)
    return design
