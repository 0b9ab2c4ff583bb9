"""Codes a block's header by how it differs from the one that zlib would write."""

import numpy as np

from bfnzip.codecs.kernels import Record, helper, i64, lean_kernel
from bfnzip.compressor.formats.compiled import at, layout
from bfnzip.compressor.formats.deflate.symbols import (
    BASE,
    DISTANCE_SYMBOL,
    DISTANCES,
    END_OF_BLOCK,
    EXTRA,
    FEW_ZEROS,
    LENGTH_SYMBOL,
    LITERAL,
    MANY_ZEROS,
    REPEAT,
    RUNS,
    SENDING_ORDER,
    SYMBOLS,
    sent_symbol,
)
from bfnzip.compressor.formats.deflate.tape import (
    CODE_LENGTH,
    NUMBER,
    ROUGH_REPEAT,
    ROUGH_USED,
    RUN,
    RUN_KEPT,
    SAME_CODE,
    UNUSED,
    bit,
    number,
)

NODES = SYMBOLS + DISTANCES
# A heap entry is a node's count << 20 | its height << 10 | its number.
WORK = layout(
    "size",
    counts=(np.int64, SYMBOLS),
    heap=(np.int64, NODES),
    order=(np.int64, NODES),
    parents=(np.int64, NODES),
    guesses=(np.int64, NODES),
    at_depth=(np.int64, 16),
)


@helper
def _sink(work: Record, place: int, entry: int) -> None:
    while 2 * place <= work.size:
        child = 2 * place
        if child < work.size and work.heap[child + 1] >> 10 <= work.heap[child] >> 10:
            child += 1
        if entry >> 10 <= work.heap[child] >> 10:
            break
        work.heap[place] = work.heap[child]
        place = child
    work.heap[place] = entry


@helper
def _guess_lengths(work: Record, first: int, end: int, limit: int) -> None:
    """Huffman's lengths for the counts, breaking ties and shortening long words as zlib does."""
    work.size, highest = 0, first - 1
    for symbol in range(first, end):
        work.guesses[symbol] = 0
        if work.counts[symbol]:
            work.size, highest = work.size + 1, symbol
            work.heap[work.size] = work.counts[symbol] << 20 | symbol
    while work.size < 2:
        work.size, highest = work.size + 1, highest + 1
        work.heap[work.size] = 1 << 20 | (highest if highest <= first + 2 else first)
    for place in range(work.size // 2, 0, -1):
        _sink(work, place, work.heap[place])
    node, merged = SYMBOLS - 1, 0
    while work.size > 1:
        rarest, work.size = work.heap[1], work.size - 1
        _sink(work, 1, work.heap[work.size + 1])
        second, node = work.heap[1], node + 1
        work.order[merged], work.order[merged + 1], merged = rarest & 1023, second & 1023, merged + 2
        work.parents[rarest & 1023] = work.parents[second & 1023] = node
        height = 1 + max(rarest >> 10 & 1023, second >> 10 & 1023)
        _sink(work, 1, (rarest >> 20) + (second >> 20) << 20 | height << 10 | node)
    work.guesses[node] = too_deep = 0
    for depth in range(16):
        work.at_depth[depth] = 0
    for i in range(merged - 1, -1, -1):
        node = work.order[i]
        depth = work.guesses[work.parents[node]] + 1
        too_deep += depth > limit
        work.guesses[node] = min(depth, limit)
        work.at_depth[min(depth, limit)] += node < SYMBOLS
    for _ in range((too_deep + 1) // 2):
        depth = limit - 1
        while depth and not work.at_depth[depth]:
            depth -= 1
        work.at_depth[depth] -= 1
        work.at_depth[depth + 1] += 2
        work.at_depth[limit] -= 1
    for i in range(merged if too_deep else 0):
        if work.order[i] < SYMBOLS:
            while limit and not work.at_depth[limit]:
                limit -= 1
            work.guesses[work.order[i]] = limit
            work.at_depth[limit] -= 1


@helper
def _code_change(coder: Record, tape: np.ndarray, context: int, guess: int, length: int) -> int:
    change = (length - guess + 8 & 15) - 8
    folded = number(coder, tape, CODE_LENGTH + NUMBER * context, change << 1 ^ change >> 4)
    return guess + (folded >> 1 ^ -(folded & 1)) & 15


@helper
def _code_lengths(
    coder: Record, tape: np.ndarray, work: Record, codes: Record, first: int, end: int, context: int
) -> None:
    """Against guesses that are often all right."""
    differs = False
    for symbol in range(first, end):
        differs |= codes.lengths[symbol] != work.guesses[symbol]
    differs = bit(coder, tape, SAME_CODE + context, differs)
    for symbol in range(first, end):
        length = work.guesses[symbol]
        if differs:
            length = _code_change(
                coder, tape, 2 * context + (length == 0), length, i64(codes.lengths[symbol])
            )
        codes.lengths[symbol] = length & (7 if first == RUNS else 15)


@helper
def _code_rough_lengths(coder: Record, tape: np.ndarray, work: Record, codes: Record) -> None:
    """Against the guesses for another parse. Encoders smooth their lengths, so neighbours are alike."""
    before = used = repeats = 0
    for symbol in range(RUNS):
        length, guess, count = i64(codes.lengths[symbol]), work.guesses[symbol], work.counts[symbol]
        support = min(count, 2) + (count > 4) + (count > 16)
        gap = 3 + max(min(guess - before, 2), -3) if guess and before else 6 + (before == 0)
        if bit(coder, tape, ROUGH_REPEAT + (support * 8 + gap) * 4 + repeats, length != before):
            repeats = 0
            if before and not bit(coder, tape, ROUGH_USED + support, length != 0):
                length = 0
            else:
                length = used = _code_change(coder, tape, 4 + support, guess if guess else used, length)
        else:
            length, repeats = before, min(repeats + 1, 3)
        codes.lengths[symbol] = before = length


@helper
def _usual_run(codes: Record, done: int) -> int:
    """The greedy choice, which keeps to one alphabet."""
    symbol = sent_symbol(codes, done)
    length, left = i64(codes.lengths[symbol]), codes.literals - done
    count, left = 1, left if left > 0 else left + codes.distances
    while count < left and count < 138 and codes.lengths[symbol + count] == length:
        count += 1
    if count >= 3 and length == 0:
        return (FEW_ZEROS if count < 11 else MANY_ZEROS) | count << 16
    if count >= 3 and symbol != 0 and symbol != DISTANCES and codes.lengths[symbol - 1] == length:
        return REPEAT | min(count, 6) << 16
    return RUNS + length | 1 << 16


@lean_kernel
def count_symbols(work: Record, tokens: np.ndarray, content: np.ndarray) -> None:
    for symbol in range(RUNS):
        work.counts[symbol] = symbol == END_OF_BLOCK
    position = 0
    for i in range(len(tokens)):
        token = at(tokens, i)
        symbol = at(content, position) if token == LITERAL else at(LENGTH_SYMBOL, token >> 16)
        work.counts[np.uint64(symbol)] += 1
        # A literal has no distance. Spare counts take it in turn, so that it need not wait for the last.
        work.counts[
            np.uint64(RUNS + (i & 7) if token == LITERAL else at(DISTANCE_SYMBOL, token & 0xFFFF))
        ] += 1
        position += token >> 16


@lean_kernel
def code_header(
    coder: Record, tape: np.ndarray, work: Record, codes: Record, counted: bool, opens: bool
) -> None:
    """`work` holds the counts of the block's own tokens if `counted`, and else those of a likely parse."""
    _guess_lengths(work, 0, DISTANCES, 15)
    _guess_lengths(work, DISTANCES, RUNS, 15)
    if counted:
        _code_lengths(coder, tape, work, codes, 0, RUNS, 0)
    else:
        _code_rough_lengths(coder, tape, work, codes)
    if not opens:
        return
    literals, distances, sent = DISTANCES, RUNS - DISTANCES, SYMBOLS - RUNS
    while literals > 257 and not codes.lengths[literals - 1]:
        literals -= 1
    while distances > 1 and not codes.lengths[DISTANCES + distances - 1]:
        distances -= 1
    codes.literals = min(literals + number(coder, tape, UNUSED, codes.literals - literals), DISTANCES)
    codes.distances = min(distances + number(coder, tape, UNUSED, codes.distances - distances), 32)
    for symbol in range(RUNS, SYMBOLS):
        work.counts[symbol] = 0
    done = codes.run_count = 0
    while done < codes.literals + codes.distances:
        run, given = _usual_run(codes, done), i64(codes.runs[codes.run_count])
        if bit(coder, tape, RUN_KEPT + max((run & 0xFFFF) - REPEAT + 1, 0), given != run):
            kind = number(coder, tape, RUN, max((given & 0xFFFF) - REPEAT + 1, 0)) & 3
            symbol = REPEAT + kind - 1 if kind else RUNS + codes.lengths[sent_symbol(codes, done)]
            more = number(coder, tape, RUN + NUMBER, (given >> 16) - BASE[symbol]) if kind else 0
            run = symbol | BASE[symbol] + (more & (1 << EXTRA[symbol]) - 1) << 16
        codes.runs[codes.run_count] = run
        codes.run_count += 1
        work.counts[run & 0xFFFF] += 1
        done += run >> 16
    _guess_lengths(work, RUNS, SYMBOLS, 7)
    _code_lengths(coder, tape, work, codes, RUNS, SYMBOLS, 1)
    while sent > 4 and not codes.lengths[SENDING_ORDER[sent - 1]]:
        sent -= 1
    codes.sent = min(sent + number(coder, tape, UNUSED, codes.sent - sent), SYMBOLS - RUNS)
