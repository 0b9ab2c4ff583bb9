"""Predicts tokens by making the choices that the profile's encoder would make."""

import numpy as np

from bfnzip.codecs.kernels import Record, helper, inline_helper, lean_kernel
from bfnzip.compressor.formats.compiled import at
from bfnzip.compressor.formats.deflate.matches import code_surprise, common_length, link, search, top_bit
from bfnzip.compressor.formats.deflate.profiles import LAZY, LOOKAHEAD, MEDIUM, REPEATS, SCORED
from bfnzip.compressor.formats.deflate.symbols import LITERAL, LONGEST, SHORTEST
from bfnzip.compressor.formats.deflate.tape import KEPT, QUIET, bit, number

CALM = 1024  # tokens after a surprise that are judged one by one; after them, only the quiet is measured


@helper
def _worthwhile(matcher: Record, token: int) -> int:
    length = token >> 16
    if length < matcher.shortest or (length == SHORTEST and token & 0xFFFF > matcher.too_far):
        return LITERAL
    return token


@inline_helper
def _pass_over(matcher: Record, content: np.ndarray, position: int, end: int, token: int) -> None:
    """Leaves the inside of a long match out of the chains. A flush at `end` puts two positions back."""
    if token >> 16 > matcher.indexed:
        link(matcher, content, position + 1)
        matcher.linked = max(matcher.linked, min(position + (token >> 16) - matcher.keeps_last, end - 2))


@helper
def _stretched(matcher: Record, content: np.ndarray, position: int, end: int, token: int) -> int:
    """zlib-ng's medium levels drop a match if the next can reach back over all but one of its bytes."""
    while end - position > LOOKAHEAD:
        _pass_over(matcher, content, position, end, token)
        after = position + (token >> 16)
        found = search(matcher, content, after, end, SHORTEST, matcher.depth, matcher.nice)
        start, distance = after, found & 0xFFFF
        earliest = max(position, after + (found >> 16) - 256, distance + 1) if distance else after
        while start > earliest and at(content, start - 1) == at(content, start - 1 - distance):
            start -= 1
        if start > position + 1:
            matcher.pending, matcher.pending_at = found, after
            break
        token = found + (after - start << 16)
        if start > position:
            matcher.pending, matcher.pending_at = token, start
            return LITERAL
    return token


@inline_helper
def _predict(matcher: Record, content: np.ndarray, position: int, end: int) -> int:
    parser = matcher.parser
    if parser == REPEATS:
        length = common_length(content, position, 1, 0, min(end - position, LONGEST)) if position else 0
        return _worthwhile(matcher, length << 16 | 1)
    if position < matcher.pending_at:
        return LITERAL
    token = matcher.pending
    if position != matcher.pending_at or position + (token >> 16) > end:
        token = _worthwhile(matcher, search(matcher, content, position, end, 2, matcher.depth, matcher.nice))
    if token == LITERAL:
        return token
    length = token >> 16
    if parser == LAZY and length < matcher.lazy:
        depth = matcher.depth >> 2 if length >= matcher.good else matcher.depth
        found = _worthwhile(matcher, search(matcher, content, position + 1, end, length, depth, matcher.nice))
        if found != LITERAL:
            matcher.pending, matcher.pending_at = found, position + 1
            return LITERAL
    elif parser == SCORED and length < matcher.nice:
        for i in range(1, 1 + matcher.lazy):
            found = search(matcher, content, position + i, end, length - 1, matcher.depth >> i, matcher.nice)
            gain = 4 * ((found >> 16) - length) + top_bit(token & 0xFFFF) - top_bit(found & 0xFFFF)
            if found != LITERAL and gain > 4 * i - 2:
                matcher.pending, matcher.pending_at = found, position + i
                return LITERAL
    elif parser == MEDIUM:
        return _stretched(matcher, content, position, end, token)
    return token


@lean_kernel
def code_tokens(
    coder: Record,
    tape: np.ndarray,
    matcher: Record,
    content: np.ndarray,
    end: int,
    tokens: np.ndarray,
    patience: int,
) -> None:
    """From the matcher's position until `end`, the last of `tokens`, or over `patience` surprises."""
    position, calm, count, surprises = matcher.position, matcher.calm, 0, 0
    quiet = -1  # tokens since the quiet began, which a reader is told beforehand
    breaks_at = 0
    while position < end and count < len(tokens) and surprises <= patience:
        token, given = _predict(matcher, content, position, end), at(tokens, count)
        if calm:
            deferred = token == LITERAL and matcher.pending_at > position
            kind = 8 + min(matcher.pending >> 16, 7) if deferred else min(token >> 16, 10)
            context = kind + 16 * ((calm > CALM - 2) + (calm > CALM - 32)) + 64 * (token & 0xFFFF > 1024)
            surprised, calm = bit(coder, tape, KEPT + context, given != token), calm - 1
        else:
            if quiet < 0:
                quiet, breaks_at = 0, 0 if coder.writing else number(coder, tape, QUIET, 0)
            quiet += 1
            surprised = given != token if coder.writing else quiet == breaks_at
            if surprised and coder.writing:
                number(coder, tape, QUIET, quiet)
        if surprised:
            token = code_surprise(coder, tape, matcher, content, position, end, token, given)
            matcher.pending_at, calm, quiet, surprises = -1, CALM, -1, surprises + 1
        _pass_over(matcher, content, position, end, token)
        tokens[np.uint64(count)] = token
        position, count = position + (token >> 16), count + 1
    if quiet >= 0 and coder.writing:
        number(coder, tape, QUIET, 0)  # it never broke
    matcher.position, matcher.calm, matcher.count, matcher.surprises = position, calm, count, surprises
