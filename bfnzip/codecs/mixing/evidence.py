"""Gathers the evidence on the next nibble: from each input, a one-byte state for each node of its tree.

The inputs are bit histories by context, the model's counts by context, and matches with earlier bytes.
"""

from typing import Any

import numpy as np

from bfnzip.codecs.instructions import copy_16_bytes, prefetch
from bfnzip.codecs.kernels import combine, inline, within
from bfnzip.codecs.mixing.facts import Fact, note_structure, note_words
from bfnzip.codecs.mixing.histories import NEXT
from bfnzip.codecs.mixing.state import BUCKET, MARGIN, PAGE, SLOT

EMPTY = np.zeros(SLOT, np.uint8)
SHORTEST_MATCH = 4
MOST_MISSES = 6
LENGTH_LEVELS = np.searchsorted([1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 32, 48, 96, 255], range(256), "right")


@inline
def edge(nibble: int, depth: int) -> tuple[int, int]:
    """The node on a nibble's path at `depth`, 0 to 3, and the bit that leaves it."""
    return (16 + nibble) >> (4 - depth), nibble >> (3 - depth) & 1


@inline
def check_of(key: int) -> int:
    return max(key >> 24 & 255, 1)


@inline
def _follow_matches(shared: Any, lane: Any, places: np.ndarray, seen: np.ndarray, byte: int) -> None:
    position, facts = lane.reader.position, lane.reader.facts
    for m in range(len(places)):
        source, length, misses = lane.source[m], lane.length[m], lane.misses[m]
        if source:
            # A match outlives a few wrong bytes, as lines often differ in a field or two.
            length, misses = (min(length + 1, 255), misses) if seen[source] == byte else (0, misses + 1)
            source = source + 1 if misses <= MOST_MISSES else 0
            if length == 16:
                misses = min(misses, 1)
        candidate, places[m, lane.listed[m]] = places[m, lane.listed[m]], position
        if candidate and candidate != source and length < MARGIN:
            common = 0
            while common < MARGIN and seen[candidate - common - 1] == seen[position - common - 1]:
                common += 1
            # Later matches prefer the latest place. One abreast of us, in another lane, has no next byte.
            better = common >= max(SHORTEST_MATCH, length + 1 if m == 0 else 0)
            if better and (position - candidate) % shared.span:
                source, length, misses = candidate, common, 0
        lane.source[m], lane.length[m], lane.misses[m] = source, length, misses
    found = lane.source[0] != 0
    facts[Fact.EXPECTED] = 1 + seen[lane.source[0]] if found else 0
    facts[Fact.MATCH] = 1 + LENGTH_LEVELS[lane.length[0]] // 3 if found else 0


@inline
def take_in(shared: Any, lane: Any, places: np.ndarray, seen: np.ndarray, nibble: int) -> None:
    """Notes a nibble. After a whole byte, starts fetching the places where its matches are listed."""
    if lane.half == 0:
        lane.half = 1 + nibble
        return
    byte, lane.half = (lane.half - 1) << 4 | nibble, 0
    note_words(lane.reader, byte, seen)
    if shared.structured:
        note_structure(lane.reader, byte, seen, shared.followers, shared.stride)
    for m in range(len(places)):
        lane.listed[m] = within(combine(m, lane.reader.facts[shared.matches[m]]), places.shape[1])
        prefetch(places, m * places.shape[1] + lane.listed[m])


@inline
def move_on(shared: Any, lane: Any, places: np.ndarray, seen: np.ndarray) -> None:
    """Works out the keys of the contexts that follow the nibble last taken in."""
    count = shared.hashed + shared.selectors
    if lane.half == 0:
        _follow_matches(shared, lane, places, seen, lane.reader.facts[Fact.LAST1])
        facts, contexts = lane.reader.facts, shared.contexts
        for c in range(count):
            key = combine(contexts[c, 0] << 58 | contexts[c, 1] << 52, facts[contexts[c, 0]])
            lane.byte_keys[c] = combine(combine(key, facts[contexts[c, 1]]), facts[contexts[c, 2]])
    for c in range(count):
        lane.keys[c] = combine(lane.byte_keys[c], lane.half)


@inline
def aim(shared: Any, lane: Any, table: np.ndarray, prior: np.ndarray) -> None:
    """Starts fetching each context's bucket, so that the waits overlap."""
    for c in range(shared.adaptive):
        # Both nibbles of a byte use one page of memory, which spares an address translation.
        page = within(lane.byte_keys[c], len(table) // PAGE)
        lane.places[c] = page * PAGE + within(lane.keys[c], PAGE // BUCKET) * BUCKET
        prefetch(table, lane.places[c])
    for c in range(shared.adaptive, shared.hashed):
        lane.places[c] = within(lane.keys[c], len(prior) // BUCKET) * BUCKET
        prefetch(prior, lane.places[c])


@inline
def _find(slots: np.ndarray, bucket: int, check: int) -> int:
    found = -1
    for way in range(0, BUCKET, SLOT):
        found = bucket + way if slots[np.uint64(bucket + way)] == check else found
    return found


@inline
def gather(shared: Any, lane: Any, table: np.ndarray, prior: np.ndarray, seen: np.ndarray) -> None:
    """Fills `lane.states`. A new context takes the least used slot of its bucket."""
    for c in range(shared.adaptive):
        bucket, check = lane.places[c], check_of(lane.keys[c])
        slot = _find(table, bucket, check)
        if slot < 0:
            least = 256 * BUCKET
            for way in range(0, BUCKET, SLOT):
                least = min(least, table[np.uint64(bucket + way + 1)] * BUCKET + way)
            slot = bucket + least % BUCKET
            copy_16_bytes(table, slot, EMPTY, 0)
            copy_16_bytes(lane.states, c * SLOT, EMPTY, 0)
            table[slot] = check
        else:
            copy_16_bytes(lane.states, c * SLOT, table, slot)
        lane.places[c] = slot
    for c in range(shared.adaptive, shared.hashed):
        slot = _find(prior, lane.places[c], check_of(lane.keys[c]))
        if slot < 0:
            copy_16_bytes(lane.states, c * SLOT, EMPTY, 0)
        else:
            copy_16_bytes(lane.states, c * SLOT, prior, slot)
    for c in range(shared.hashed, shared.inputs):
        m = c - shared.hashed
        copy_16_bytes(lane.states, c * SLOT, EMPTY, 0)
        expected: Any = np.int64(seen[lane.source[m]])
        if lane.source[m] and (lane.half == 0 or lane.half - 1 == expected >> 4):
            strength = 1 + LENGTH_LEVELS[lane.length[m]] + 16 * lane.misses[m]
            for depth in range(4):
                node, bit = edge(expected & 15 if lane.half else expected >> 4, depth)
                lane.states[c, node] = 2 * strength + bit


@inline
def remember(shared: Any, lane: Any, table: np.ndarray, nibble: int) -> None:
    """Adds a nibble's bits to the histories that `gather` found."""
    for c in range(shared.adaptive):
        slot = lane.places[c]
        for depth in range(4):
            node, bit = edge(nibble, depth)
            table[np.uint64(slot + node)] = NEXT[bit, table[np.uint64(slot + node)]]
