"""The pixels with x + 2y = t, which depend only on earlier wavefronts and so are coded together.

Each row of the canvas is a lane. Recent wavefronts are kept by lane, so any one neighbour of sixteen
pixels is one vector. A value of -1 marks a place that is outside the image or not yet known.
"""

from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.image.design import CANDIDATES
from bfnzip.codecs.kernels import aligned, subroutine
from bfnzip.codecs.simd import LANES, store

HISTORY = 16  # wavefronts kept
COUNT, TOP_ROW, SPAN, TIME = range(4)
PREDICTION, SCALE, VALUE, FIRST_CANDIDATE = range(4)


class Wavefront(NamedTuple):
    canvas: np.ndarray  # int32 (height, width, role)
    top: int  # the largest value
    now: np.ndarray  # COUNT of pixels, TOP_ROW and SPAN of the lanes in use (whole vectors), and TIME
    lanes: np.ndarray  # of the pixels, counted from TOP_ROW
    values: np.ndarray  # (plane, time, LANES + row)
    errors: np.ndarray  # likewise, of the least-squares predictions
    facts: np.ndarray  # (PREDICTION and so on, lane) for the plane being coded


def new_wavefront(canvas: np.ndarray, top: int) -> Wavefront:
    height, width, _ = canvas.shape
    # Odd multiples of a vector keep the rows of these arrays in different cache sets.
    rows = (height // LANES + 3 | 1) * LANES
    span = (min(height, width // 2 + 1) // LANES + 2 | 1) * LANES
    values = aligned(5, HISTORY, rows)
    values -= 1
    facts = aligned(FIRST_CANDIDATE + CANDIDATES, span)
    return Wavefront(
        canvas, top, np.zeros(4, np.int64), np.zeros(span, np.int64), values, aligned(*values.shape), facts
    )


def count(canvas: np.ndarray) -> int:
    return canvas.shape[1] + 2 * (canvas.shape[0] - 1)


@subroutine
def enter(front: Wavefront, time: int) -> None:
    height, width, _ = front.canvas.shape
    first, last = max(time - width + 2, 0) // 2, min(time // 2, height - 1)
    top_row = first // LANES * LANES
    span = last // LANES * LANES + LANES - top_row
    pixels = 0
    for y in range(first, last + 1):
        front.lanes[pixels] = y - top_row
        pixels += front.canvas[y, time - 2 * y, 0] >= 0
    front.now[COUNT], front.now[TOP_ROW], front.now[SPAN], front.now[TIME] = pixels, top_row, span, time
    for plane in range(4):
        for row in range(top_row, top_row + span + LANES, LANES):
            store(front.values, (plane, time % HISTORY, row), -1)
            store(front.errors, (plane, time % HISTORY, row), 0)


@subroutine
def look_up(front: Wavefront, role: int) -> None:
    """Takes the values from the canvas, as an encoder can. Idle lanes get -1."""
    for lane in range(0, front.now[SPAN], LANES):
        store(front.facts, (VALUE, lane), -1)
    for i in range(front.now[COUNT]):
        y = front.now[TOP_ROW] + front.lanes[i]
        front.facts[VALUE, front.lanes[i]] = front.canvas[y, front.now[TIME] - 2 * y, role]


@subroutine
def record(front: Wavefront, role: int) -> None:
    """Keeps the values that were just coded."""
    time = front.now[TIME]
    for i in range(front.now[COUNT]):
        lane = front.lanes[i]
        y, value = front.now[TOP_ROW] + lane, front.facts[VALUE, lane]
        front.canvas[y, time - 2 * y, role] = value
        front.values[role, time % HISTORY, LANES + y] = value
        front.errors[role, time % HISTORY, LANES + y] = value - front.facts[PREDICTION, lane]
