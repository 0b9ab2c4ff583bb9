"""An adaptive binary arithmetic coder that kernels can call, which constriction's coders are not.

Each function writes its value or ignores it and reads, and returns the true value. What is expected is
always coded as 0, and a tape's final zeros are left off, so a stream with no surprises costs nothing.
"""

import numpy as np

from bfnzip.codecs.kernels import Record, helper, i64, lean_kernel, new_record
from bfnzip.compressor.formats.compiled import at, layout

NUMBER = 64  # the contexts that one kind of number takes
NUMBER_BITS = 26
# Where each kind of decision has its contexts.
EDGE = 0
BYTE = EDGE + NUMBER
OUTLINE = BYTE + 256
SIZE = OUTLINE + 1024
PROFILE = SIZE + NUMBER
SAME_CODE = PROFILE + 5 * NUMBER
CODE_LENGTH = SAME_CODE + 2
ROUGH_REPEAT = CODE_LENGTH + 9 * NUMBER
ROUGH_USED = ROUGH_REPEAT + 160
UNUSED = ROUGH_USED + 5
RUN_KEPT = UNUSED + NUMBER
RUN = RUN_KEPT + 4
KEPT = RUN + 2 * NUMBER
QUIET = KEPT + 256
IS_MATCH = QUIET + NUMBER
WAY = IS_MATCH + 16
STEPS = WAY + 8 * NUMBER
DISTANCE = STEPS + NUMBER
LENGTH = DISTANCE + NUMBER
OPTION = LENGTH + 4 * NUMBER
CONTEXTS = OPTION + 2048

STATE_BYTES = 7
TOP = 8 * (STATE_BYTES - 1)
# `leans` is each context's chance of a 1, less a half, in units of 2^-30.
CODER = layout("writing low high value position", leans=(np.int32, CONTEXTS), seen=(np.uint8, CONTEXTS))
RATES = 2**17 // (2 * np.arange(256) + 3)


def start(recipe: bytes | None) -> Record:
    """A coder that reads `recipe`, or one that writes."""
    coder = new_record(CODER)
    coder["writing"], coder["high"] = recipe is None, 256**STATE_BYTES - 1
    if recipe is not None:
        coder["value"] = int.from_bytes(recipe[:STATE_BYTES].ljust(STATE_BYTES, b"\0"))
        coder["position"] = STATE_BYTES
    return coder


def finish(coder: Record, tape: np.ndarray) -> bytes:
    low, high = int(coder["low"]), int(coder["high"])
    roundest = next(high >> n << n for n in range(TOP + 8, -1, -8) if high >> n << n >= low)
    return (tape[: coder["position"]].tobytes() + roundest.to_bytes(STATE_BYTES)).rstrip(b"\0")


@helper
def bit(coder: Record, tape: np.ndarray, context: int, value: bool) -> bool:
    """Past the tape's end, nothing is written and zeros are read."""
    slot, low, high = np.uint64(context), coder.low, coder.high
    chance = coder.leans[slot] + 2**29
    middle = low + (high - low >> 16) * (65536 - (chance >> 14 | 1))
    if not coder.writing:
        value = coder.value > middle
    low, high = (middle + 1, high) if value else (low, middle)
    coder.leans[slot] += ((2**30 - 1 if value else 0) - chance) * at(RATES, i64(coder.seen[slot])) >> 16
    coder.seen[slot] += coder.seen[slot] < 255
    while low >> TOP == high >> TOP:
        coder.value = (coder.value & (1 << TOP) - 1) << 8
        if coder.position < len(tape):
            if coder.writing:
                tape[coder.position] = low >> TOP
            coder.value |= at(tape, coder.position)
        coder.position += 1
        low, high = (low & (1 << TOP) - 1) << 8, (high & (1 << TOP) - 1) << 8 | 255
    coder.low, coder.high = low, high
    return value


@helper
def number(coder: Record, tape: np.ndarray, context: int, value: int) -> int:
    """Any value from 0, as the place of the top bit of value + 1 and then the bits below it."""
    top, found = 0, 1
    while top < NUMBER_BITS and bit(coder, tape, context + top, value + 1 >> top + 1 > 0):
        top += 1
    while top:
        place = 32 + top if found == 1 else NUMBER - 1
        top -= 1
        found = found << 1 | bit(coder, tape, context + place, value + 1 >> top & 1 == 1)
    return found - 1


@lean_kernel
def field(coder: Record, tape: np.ndarray, context: int, value: int, width: int) -> int:
    """A value of `width` bits, which takes 2^width contexts; or with no width, a `number`."""
    if not width:
        return number(coder, tape, context, value)
    found = 1
    while found >> width == 0:
        found = found << 1 | bit(coder, tape, context + found, value >> width - 1 & 1 == 1)
        value <<= 1
    return found - (1 << width)
