"""Match models: the value that followed the last time that the neighbours were exactly these."""

from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.image.design import CANDIDATES, NEIGHBOURS, Design, place
from bfnzip.codecs.flows.image.wavefront import (
    COUNT,
    FIRST_CANDIDATE,
    HISTORY,
    SPAN,
    TIME,
    TOP_ROW,
    VALUE,
    Wavefront,
)
from bfnzip.codecs.kernels import aligned, inline, subroutine
from bfnzip.codecs.simd import LANES

u32 = np.uint32
MOST_RUN = 15  # an entry is a 12-bit check, a 4-bit count of hits in a row, and the 16-bit value


class Matches(NamedTuple):
    orders: np.ndarray
    places: np.ndarray
    table: np.ndarray
    colours: np.ndarray  # (time, LANES + row): a hash of each pixel's planes so far
    hashes: np.ndarray  # (match, lane): of the neighbours; the last row is scratch
    keys: np.ndarray  # (match, lane): of the neighbours and the pixel's earlier planes
    runs: np.ndarray  # (candidate, lane): the count of hits, 0 for no match


def new_table(design: Design, samples: int) -> np.ndarray:
    return np.zeros(2 ** min((2 * samples * len(design.matches)).bit_length(), 22), u32)


def new_matches(design: Design, front: Wavefront, table: np.ndarray) -> Matches:
    span, orders = len(front.lanes), np.array(sorted(design.matches), np.int64)
    places = np.array([place(n) for n in range(len(NEIGHBOURS))], np.int64)
    colours, hashes = np.zeros(front.values.shape[1:], u32), np.zeros((len(orders) + 1, span), u32)
    return Matches(orders, places, table, colours, hashes, hashes.copy(), aligned(CANDIDATES, span))


@inline
def _stir(key: np.uint32, more: np.uint32) -> np.uint32:
    product = u32(u32(key + more) * u32(0x9E3779B1))
    return u32(product ^ (product >> u32(15)))


@subroutine
def enter(matches: Matches, front: Wavefront) -> None:
    time, row, span = front.now[TIME], front.now[TOP_ROW] + LANES, front.now[SPAN]
    fresh, running = matches.colours[time % HISTORY, row - LANES :], matches.hashes[len(matches.orders)]
    for lane in range(span + LANES):
        fresh[lane] = 0
    for lane in range(span):
        running[lane] = 0
    neighbour = 0
    for match in range(len(matches.orders)):
        while neighbour < matches.orders[match]:
            neighbour += 1
            colours = matches.colours[
                (time - matches.places[neighbour, 0]) % HISTORY, row - matches.places[neighbour, 1] :
            ]
            for lane in range(span):
                running[lane] = _stir(running[lane], colours[lane])
        for lane in range(span):
            matches.hashes[match, lane] = _stir(running[lane], u32(match + 1))


@subroutine
def propose(matches: Matches, front: Wavefront, role: int) -> None:
    so_far = matches.colours[front.now[TIME] % HISTORY, front.now[TOP_ROW] + LANES :]
    for match in range(len(matches.orders)):
        keys, hashes = matches.keys[match], matches.hashes[match]
        values, runs = front.facts[FIRST_CANDIDATE + 2 + match], matches.runs[2 + match]
        for lane in range(front.now[SPAN]):
            keys[lane] = _stir(_stir(hashes[lane], so_far[lane]), u32(role))
        for lane in range(front.now[SPAN]):
            entry = matches.table[keys[lane] & u32(len(matches.table) - 1)]
            run = (entry >> 16 & MOST_RUN) * (
                ((entry ^ keys[lane]) >> 20 == 0) & (entry & 0xFFFF <= front.top)
            )
            runs[lane], values[lane] = run, ((entry & 0xFFFF) + 1) * (run > 0) - 1
    for match in range(len(matches.orders) + 2, CANDIDATES):
        for lane in range(front.now[SPAN]):
            front.facts[FIRST_CANDIDATE + match, lane] = -1


@subroutine
def record(matches: Matches, front: Wavefront) -> None:
    so_far = matches.colours[front.now[TIME] % HISTORY, front.now[TOP_ROW] + LANES :]
    for i in range(front.now[COUNT]):
        lane = front.lanes[i]
        value = front.facts[VALUE, lane]
        so_far[lane] = _stir(so_far[lane], u32(value + 1))
        for match in range(len(matches.orders)):
            hit = front.facts[FIRST_CANDIDATE + 2 + match, lane] == value
            run, key = min(int(matches.runs[2 + match, lane]) * hit + 1, MOST_RUN), matches.keys[match, lane]
            matches.table[key & u32(len(matches.table) - 1)] = key >> 20 << 20 | run << 16 | int(value)
