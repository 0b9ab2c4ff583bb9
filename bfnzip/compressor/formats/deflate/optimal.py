"""Predicts the tokens of encoders that search for the shortest block: zopfli, 7-Zip and libdeflate.

The block's code lengths are sent first. With them as costs, the cheapest way on from each position is
known, and a token is coded as its rank among the choices, in the context of how close the race is.
"""

import numpy as np

from bfnzip.codecs.kernels import Record, helper, i64, lean_kernel
from bfnzip.compressor.formats.compiled import PADDING, at, layout, word
from bfnzip.compressor.formats.deflate.matches import RING, code_surprise, common_length
from bfnzip.compressor.formats.deflate.profiles import NG_HASH
from bfnzip.compressor.formats.deflate.symbols import (
    DISTANCE_SYMBOL,
    EXTRA,
    LENGTH_SYMBOL,
    LITERAL,
    LONGEST,
    RUNS,
    SHORTEST,
    WINDOW,
)
from bfnzip.compressor.formats.deflate.tape import OPTION, bit

HORIZON, OVERLAP = 2**14, 2**11  # a plan covers this many bytes, and the last of them are planned again
KEPT_MATCHES = 16
DEPTH = 256
RANKS = 12
UNUSED_COST, NEVER = 40, 2**30
MARGINS = np.array([0, 1, 2, 3, 4, 5, 5, 6, 6, 6, 6, 6, 7])
PLANNER = layout(
    "grown",  # the positions before it are in the trees
    roots=(np.int32, RING),  # by hash: a binary search tree of positions plus RING, the latest on top
    children=(np.int32, 2 * RING),
    counts=(np.uint8, HORIZON),
    matches=(np.int32, HORIZON * KEPT_MATCHES),  # by position: the nearest match of each length
    to_go=(np.int32, HORIZON + PADDING),  # the bits from each position to the end of the plan
    costs=(np.int32, RUNS),
    length_costs=(np.int32, LONGEST + 1),
    totals=(np.int32, LONGEST + 1),  # by length: the bits to go by way of that choice
    choices=(np.int32, LONGEST + 1),
)


@helper
def _grow(planner: Record, content: np.ndarray, position: int) -> None:
    """Makes `position` the root of its tree. The path that this splits passes all its best matches."""
    slot = np.uint16((word(content, position) & 0xFFFFFF) * NG_HASH >> 16)
    earlier, planner.roots[slot] = planner.roots[slot] - RING, position + RING
    most, row = min(len(content) - PADDING - position, LONGEST), position & HORIZON - 1
    lesser, greater = 2 * (position & RING - 1), 2 * (position & RING - 1) + 1
    lesser_length = greater_length = count = lesser_rest = greater_rest = 0
    best = SHORTEST - 1
    for _ in range(DEPTH):
        if position - earlier > WINDOW:
            break
        length = common_length(
            content, position, position - earlier, min(lesser_length, greater_length), most
        )
        if length > best:
            best, count = length, min(count + 1, KEPT_MATCHES)
            planner.matches[row * KEPT_MATCHES + count - 1] = length << 16 | position - earlier
        node = 2 * (earlier & RING - 1)
        if length == most:
            lesser_rest, greater_rest = planner.children[node], planner.children[node + 1]
            break
        if at(content, earlier + length) < at(content, position + length):
            planner.children[lesser] = earlier + RING
            lesser, lesser_length, earlier = node + 1, length, planner.children[node + 1] - RING
        else:
            planner.children[greater] = earlier + RING
            greater, greater_length, earlier = node, length, planner.children[node] - RING
    planner.children[lesser], planner.children[greater], planner.counts[row] = (
        lesser_rest,
        greater_rest,
        count,
    )


@helper
def _weigh(planner: Record, content: np.ndarray, position: int, start: int, end: int) -> int:
    """Fills in the choices at `position`, in the plan from `start`. Returns the longest."""
    row, offset, longest = position & HORIZON - 1, position - start, SHORTEST - 1
    planner.totals[1] = planner.costs[at(content, position)] + planner.to_go[offset + 1]
    planner.choices[1], planner.totals[2] = LITERAL, NEVER
    for i in range(planner.counts[row]):
        match = planner.matches[row * KEPT_MATCHES + i]
        cost = planner.costs[DISTANCE_SYMBOL[match & 0xFFFF]]
        for length in range(longest + 1, min(match >> 16, end - position) + 1):
            longest, slot = length, np.uint64(length)
            planner.totals[slot] = (
                cost + planner.length_costs[slot] + planner.to_go[np.uint64(offset + length)]
            )
            planner.choices[slot] = length << 16 | match & 0xFFFF
    return longest


@helper
def _cheapest(planner: Record, longest: int) -> int:
    """The least total << 9 | 511 - its length, so that the longer wins a tie."""
    least = NEVER << 9
    for length in range(1, longest + 1):
        least = min(least, planner.totals[np.uint64(length)] << 9 | 511 - length)
    return least


@helper
def _plan(planner: Record, content: np.ndarray, start: int, end: int) -> None:
    stop = min(start + HORIZON, end)
    for position in range(max(planner.grown, start - WINDOW), stop):
        _grow(planner, content, position)
    planner.grown = max(planner.grown, stop)
    for offset in range(stop - start, stop - start + PADDING):
        planner.to_go[offset] = 0
    for position in range(stop - 1, start - 1, -1):
        planner.to_go[position - start] = (
            _cheapest(planner, _weigh(planner, content, position, start, end)) >> 9
        )


@lean_kernel
def code_tokens(
    coder: Record,
    tape: np.ndarray,
    matcher: Record,
    planner: Record,
    codes: Record,
    content: np.ndarray,
    end: int,
    tokens: np.ndarray,
) -> None:
    """From the matcher's position until `end` or the last of `tokens`."""
    for symbol in range(RUNS):
        planner.costs[symbol] = EXTRA[symbol] + (
            codes.lengths[symbol] if codes.lengths[symbol] else UNUSED_COST
        )
    for length in range(SHORTEST, LONGEST + 1):
        planner.length_costs[length] = planner.costs[LENGTH_SYMBOL[length]]
    position, start, count = matcher.position, -HORIZON, 0
    while position < end and count < len(tokens):
        if position >= start + HORIZON - OVERLAP:
            start = position
            _plan(planner, content, start, end)
        longest, given, token = _weigh(planner, content, position, start, end), at(tokens, count), 0
        choice = _cheapest(planner, longest)
        favourite = i64(planner.choices[511 - (choice & 511)])
        for rank in range(min(longest - 1, RANKS)):
            length = 511 - (choice & 511)
            planner.totals[length] = NEVER
            rival = _cheapest(planner, longest)
            other = 511 - (rival & 511)
            kind = min(length - 2, 3) + 3 * (length == longest) if length > 1 else 0
            rivalry = 0 if rival >> 9 == NEVER else 1 if other == 1 else 2 if other < length else 3
            context = ((min(rank, 3) * 8 + kind) * 4 + rivalry) * 8 + MARGINS[
                min((rival >> 9) - (choice >> 9), 12)
            ]
            if not bit(coder, tape, OPTION + context, given != planner.choices[length]):
                token = i64(planner.choices[length])
                break
            choice = rival
        if not token:
            token = code_surprise(coder, tape, matcher, content, position, end, favourite, given)
        tokens[count] = token
        position, count = position + (token >> 16), count + 1
    matcher.position, matcher.count, matcher.surprises = position, count, 0
