"""Finds matches through hash chains, as most encoders do, and codes the tokens that nothing predicted."""

import numpy as np

from bfnzip.codecs.kernels import Record, helper, i64, inline_helper
from bfnzip.compressor.formats.compiled import layout, word
from bfnzip.compressor.formats.deflate.profiles import SCORED, Profile
from bfnzip.compressor.formats.deflate.symbols import LITERAL, LONGEST, SHORTEST, WINDOW
from bfnzip.compressor.formats.deflate.tape import DISTANCE, IS_MATCH, LENGTH, NUMBER, STEPS, WAY, bit, number

RING = 2**16
DEEP = 256  # the search that describes a surprise
MATCHER = layout(
    " ".join(Profile().settings())
    + " floor"  # nothing before it can be matched
    + " linked"  # the positions before it are in their chains, or passed over
    + " pending pending_at"  # a match that was found ahead of its turn
    + " position count calm surprises found_count",
    found=(np.int32, LONGEST),  # the last search's matches, each longer and further than the one before
    heads=(np.int32, RING),  # by hash: the latest position plus RING, so that 0 is out of reach
    steps=(np.uint16, RING),  # by position: how far back the same hash was, less 1
    short_heads=(np.uint16, WINDOW),  # the same for SCORED's second hash, of three bytes
    short_steps=(np.uint16, 4),
)


@inline_helper
def common_length(content: np.ndarray, position: int, distance: int, length: int, most: int) -> int:
    """Up to `most`, given that the first `length` bytes match."""
    while length < most:
        differing = word(content, position + length) ^ word(content, position + length - distance)
        if differing:
            below = (differing & -differing) - 1  # one bit of each equal byte is summed in the top byte
            return min(length + ((below >> 7 & 0x0101010101010101) * 0x0101010101010101 >> 56), most)
        length += 8
    return most


@inline_helper
def link(matcher: Record, content: np.ndarray, end: int) -> None:
    """Puts the positions before `end` in their chains."""
    position = max(matcher.linked, end - WINDOW - matcher.stride)
    multiplier, shift, mask = matcher.multiplier, matcher.hash_shift, (1 << matcher.hash_bits) - 1
    while position < end:
        ahead = word(content, position) & 0xFFFFFFFF
        if multiplier:
            slot = np.uint16(ahead * multiplier >> 16)
        else:
            slot = np.uint16(
                (((ahead & 255) << shift ^ ahead >> 8 & 255) << shift ^ ahead >> 16 & 255) & mask
            )
        matcher.steps[np.uint16(position)] = min(position + RING - 1 - matcher.heads[slot], RING - 1)
        matcher.heads[slot] = position + RING
        if matcher.parser == SCORED:
            short = (ahead & 0xFFFFFF) * multiplier >> 17 & WINDOW - 1
            matcher.short_steps[position & 3] = position - 1 - i64(matcher.short_heads[short])
            matcher.short_heads[short] = position
        position += 1
    matcher.linked = position


@helper
def step_back(matcher: Record, position: int) -> int:
    return position - 1 - i64(matcher.steps[np.uint16(position)])


@inline_helper
def search(
    matcher: Record, content: np.ndarray, position: int, end: int, beat: int, depth: int, nice: int
) -> int:
    """The nearest of the longest matches in the chain, if it is longer than `beat`; else LITERAL."""
    most, token, count = min(end - position, LONGEST), LITERAL, 0
    if beat < most:
        if matcher.linked <= position:
            link(matcher, content, min(position + matcher.stride, end))
        earlier, oldest = step_back(matcher, position), max(position - matcher.window, matcher.floor)
        if matcher.parser == SCORED and beat < SHORTEST:
            distance = 1 + i64(matcher.short_steps[position & 3])
            if position - distance >= oldest and common_length(content, position, distance, 0, 3) == 3:
                beat, token = 3, 3 << 16 | distance
        # zlib lets only the first of a chain lie at the very edge of the window.
        later_oldest = max(position - matcher.window + (matcher.parser != SCORED), matcher.floor)
        ending = word(content, position + beat - 1) & 0xFFFF
        while earlier >= oldest and depth:
            if word(content, earlier + beat - 1) & 0xFFFF == ending:
                length = common_length(content, position, position - earlier, 0, most)
                if length > beat:
                    beat, token = length, length << 16 | position - earlier
                    matcher.found[np.uint64(count)] = token
                    count += 1
                    if length >= nice or length == most:
                        break
                    ending = word(content, position + beat - 1) & 0xFFFF
            earlier, oldest, depth = step_back(matcher, earlier), later_oldest, depth - 1
    matcher.found_count = count
    return token


@helper
def code_surprise(
    coder: Record,
    tape: np.ndarray,
    matcher: Record,
    content: np.ndarray,
    position: int,
    end: int,
    expected: int,
    token: int,
) -> int:
    """Any token that is not `expected`. Whatever is read, the result is a token that ends by `end`."""
    most, kind = min(end - position, LONGEST), min(expected >> 16, 15)
    if most < SHORTEST or (expected != LITERAL and not bit(coder, tape, IS_MATCH + kind, token != LITERAL)):
        return LITERAL
    search(matcher, content, position, end, SHORTEST - 1, DEEP, LONGEST)
    # The distance is sent outright (way 0), as steps along the chain (1), or as a match just found.
    distance, way, steps = token & 0xFFFF, 0, 0
    if coder.writing:
        earlier = step_back(matcher, position)
        while earlier > position - distance and steps < 4 * DEEP:
            earlier, steps = step_back(matcher, earlier), steps + 1
        way = i64(earlier == position - distance)
        for i in range(matcher.found_count):
            if matcher.found[i] & 0xFFFF == distance:
                way = 1 + matcher.found_count - i
    way = number(coder, tape, WAY + NUMBER * (2 * min(matcher.found_count, 3) + (expected == LITERAL)), way)
    if way == 1:
        earlier = position
        for _ in range(1 + min(number(coder, tape, STEPS, steps), 4 * DEEP)):
            earlier = step_back(matcher, earlier)
        distance = min(position - earlier, WINDOW)
    elif 1 < way <= 1 + matcher.found_count:
        distance = matcher.found[1 + matcher.found_count - way] & 0xFFFF
    else:
        distance = min(1 + number(coder, tape, DISTANCE, distance - 1), WINDOW)
    if distance > position:  # into an earlier segment
        length = min(SHORTEST + number(coder, tape, LENGTH, (token >> 16) - SHORTEST), most)
    else:
        length = common_length(content, position, distance, 0, most)
        context = LENGTH + NUMBER * (1 + (distance == expected & 0xFFFF))
        length = max(length - number(coder, tape, context, length - (token >> 16)), SHORTEST)
    return length << 16 | distance


@helper
def top_bit(value: int) -> int:
    place = 0
    while value >> place + 1:
        place += 1
    return place
