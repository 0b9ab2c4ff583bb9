"""Inflates a stream that arrives in parts, keeping its blocks and tokens."""

import numpy as np

from bfnzip.codecs.kernels import Record, helper, i64, lean_kernel, new_record
from bfnzip.compressor.formats.compiled import PADDING, at, layout, padded, word
from bfnzip.compressor.formats.deflate.symbols import (
    BASE,
    CODES,
    DISTANCES,
    DYNAMIC,
    END_OF_BLOCK,
    EXTRA,
    FIXED,
    FIXED_LENGTHS,
    LITERAL,
    LONGEST,
    MOST_BYTES,
    MOST_TOKENS,
    REPEAT,
    RUNS,
    SENDING_ORDER,
    STORED,
    SYMBOLS,
    WINDOW,
    Block,
    assign_words,
    sent_symbol,
)

CLOSED, FULL, STARVED, BROKEN = range(4)
# A table holds symbol << 4 | length: short words by their first bits, and after them long words by 15.
QUICK = 1024
TABLE = QUICK + 2**15
STATE = layout(
    "bit end start filled count ready", words=(np.int32, SYMBOLS), tables=(np.uint16, 2 * TABLE)
)  # `start` and `filled` bound the block's content in the output, and `count` is its tokens


class Reader:
    """Each `read` goes on until a block is CLOSED or FULL, the bytes run out, or they make no sense."""

    def __init__(self) -> None:
        self.data, self.bit = b"", 0
        self._padded = padded(b"")
        self._state, self._codes = new_record(STATE), new_record(CODES)
        self._out = np.empty(WINDOW + MOST_BYTES + PADDING, np.uint8)
        self._tokens = np.empty(MOST_TOKENS, np.int32)
        self._kind, self._final, self._opens, self._inside = STORED, False, False, False

    def feed(self, data: bytes) -> None:
        """Adds to the bytes, and forgets those that are wholly read."""
        self.data, self.bit = self.data[self.bit >> 3 :] + data, self.bit & 7
        self._padded = padded(self.data)

    def read(self) -> int:
        state = self._state
        state["bit"], state["end"] = self.bit, 8 * len(self.data)
        if not self._inside and (failure := self._open()) is not None:
            return failure
        status = CLOSED
        if self._kind != STORED:
            status = _read_tokens(state, self._codes, self._padded, self._out, self._tokens)
        self.bit, self._inside = int(state["bit"]), status != CLOSED
        return status

    def take(self, closes: bool) -> tuple[Block, bytes] | None:
        """What has been read of the current block, if anything, and its content."""
        state = self._state
        content = self._out[state["start"] : state["filled"]].tobytes()
        if not (closes or content or self._opens):
            return None
        tokens = self._tokens[: state["count"]].copy()
        block = Block(self._kind, self._final, self._opens, closes, len(content), self._codes, tokens)
        kept = min(state["filled"], WINDOW)
        self._out[:kept] = self._out[state["filled"] - kept : state["filled"]]
        state["start"], state["filled"], state["count"], self._opens = kept, kept, 0, False
        return block, content

    def _open(self) -> int | None:
        """Reads a block's header, and with a stored block its content: all of it or none."""
        state, first, codes = self._state, self.bit >> 3, new_record(CODES)
        if self.bit + 3 > state["end"]:
            return STARVED
        head = int.from_bytes(self.data[first : first + 2], "little") >> (self.bit & 7)
        kind = head >> 1 & 3
        state["bit"] += 3
        if kind == STORED:
            start = (self.bit + 10 >> 3) + 4
            size = int.from_bytes(self.data[start - 4 : start - 2], "little")
            if start + size > len(self.data):
                return STARVED
            stray_bits = head >> 3 & (1 << -(self.bit + 3) % 8) - 1
            if stray_bits or self.data[start - 2 : start] != (size ^ 0xFFFF).to_bytes(2, "little"):
                return BROKEN
            self._out[state["filled"] :][:size] = self._padded[start : start + size]
            state["bit"], state["filled"] = 8 * (start + size), state["filled"] + size
        elif kind == FIXED:
            codes["lengths"] = FIXED_LENGTHS
        elif kind != DYNAMIC:
            return BROKEN
        elif not _read_codes(state, codes, self._padded):
            return _failure(state["bit"], state["end"])
        self._kind, self._final, self._opens, self._codes = kind, bool(head & 1), True, codes
        state["ready"] = False
        return None


@helper
def _failure(bit: int, end: int) -> int:
    return STARVED if bit + 64 > end else BROKEN


@helper
def _fill_table(state: Record, codes: Record, first: int, end: int, table: int) -> bool:
    if not assign_words(codes, first, end, state.words[:]):
        return False
    for i in range(QUICK if first == RUNS else TABLE):
        state.tables[np.uint64(table + i)] = 0
    for symbol in range(first, end):
        length = i64(codes.lengths[symbol])
        start, stop = (table, table + QUICK) if 1 << length <= QUICK else (table + QUICK, table + TABLE)
        i = start + state.words[symbol]
        while length and i < stop:
            state.tables[np.uint64(i)] = symbol << 4 | length
            i += 1 << length
    return True


@helper
def _look_up(state: Record, table: int, bits: int) -> int:
    entry = i64(state.tables[np.uint64(table + (bits & QUICK - 1))])
    return entry if entry else i64(state.tables[np.uint64(table + QUICK + (bits & 0x7FFF))])


@lean_kernel
def _read_codes(state: Record, codes: Record, data: np.ndarray) -> bool:
    bits = word(data, state.bit >> 3) >> (state.bit & 7)
    codes.literals, codes.distances = 257 + (bits & 31), 1 + (bits >> 5 & 31)
    codes.sent = 4 + (bits >> 10 & 15)
    state.bit += 14
    for i in range(codes.sent):
        codes.lengths[SENDING_ORDER[i]] = word(data, state.bit >> 3) >> (state.bit & 7) & 7
        state.bit += 3
    if not _fill_table(state, codes, RUNS, SYMBOLS, 0):
        return False
    done = length = 0
    while done < codes.literals + codes.distances:
        bits = word(data, state.bit >> 3) >> (state.bit & 7)
        entry = i64(state.tables[bits & QUICK - 1])
        symbol = entry >> 4
        count = BASE[symbol] + (bits >> (entry & 15) & (1 << EXTRA[symbol]) - 1)
        state.bit += (entry & 15) + EXTRA[symbol]
        if not entry or state.bit > state.end or done + count > codes.literals + codes.distances:
            return False
        if symbol != REPEAT:
            length = symbol - RUNS if symbol < REPEAT else 0
        for i in range(done, done + count):
            codes.lengths[sent_symbol(codes, i)] = length
        codes.runs[codes.run_count] = symbol | count << 16
        codes.run_count += 1
        done += count
    return True


@lean_kernel
def _read_tokens(state: Record, codes: Record, data: np.ndarray, out: np.ndarray, tokens: np.ndarray) -> int:
    if not state.ready:
        if not _fill_table(state, codes, 0, DISTANCES, 0):
            return BROKEN
        if not _fill_table(state, codes, DISTANCES, RUNS, TABLE):
            return BROKEN
        state.ready = True
    bit, end, filled, count, status = state.bit, state.end, state.filled, state.count, FULL
    full = state.start + MOST_BYTES - LONGEST
    while count < MOST_TOKENS and filled < full:
        bits = word(data, bit >> 3) >> (bit & 7)
        entry = _look_up(state, 0, bits)
        symbol, used = entry >> 4, entry & 15
        if not entry or bit + used > end:
            status = _failure(bit, end)
            break
        if symbol < END_OF_BLOCK:
            out[np.uint64(filled)] = symbol
            token = LITERAL
        elif symbol == END_OF_BLOCK:
            bit, status = bit + used, CLOSED
            break
        else:
            extra = at(EXTRA, symbol)
            length = at(BASE, symbol) + (bits >> used & (1 << extra) - 1)
            entry = _look_up(state, TABLE, bits >> used + extra)
            used += extra + (entry & 15)
            distance = at(BASE, entry >> 4) + (bits >> used & (1 << at(EXTRA, entry >> 4)) - 1)
            used += at(EXTRA, entry >> 4)
            respelled = length == LONGEST and extra > 0  # the writer would use the usual symbol
            if bit + used > end or not length or not 0 < distance <= filled or respelled:
                status = _failure(bit, end)
                break
            i = filled
            while i < filled + length:  # eight at a time, since a short loop's end is hard to foresee
                for k in range(8):
                    out[np.uint64(i + k)] = out[np.uint64(i + k - distance)]
                i += 8
            token = length << 16 | distance
        tokens[np.uint64(count)] = token
        bit, filled, count = bit + used, filled + (token >> 16), count + 1
    state.bit, state.filled, state.count = bit, filled, count
    return status
