"""The records that the kernels work on, and what they know of the elements."""

import numpy as np

from bfnzip.codecs.kernels import Record, helper, record
from bfnzip.codecs.molecules import SYMBOLS

NONE = -1
HYDROGEN = 1
FARTHEST_PLACE = 1e9  # angstrom; the model sees positions beyond as lying here
WAITING, QUEUED, ROOT, PLACED = range(4)  # a site's states. A root is queued without a bond to its parent.
NEIGHBOURS = 6  # further bonds of an atom are coded, but tell the model nothing
FOUND_BONDS = 3  # the most bonds that are perceived from an atom to those before it


FRAME = record(
    start="i8",  # its first atom, in the stream
    atoms="i8",
    first_link="i8",
    links="i8",
    decimals="i8",
    perceived="i8",  # the file gives no bonds, so its links were told from distances
    model="i8",  # an earlier frame with the same atoms, or NONE
    relinked="i8",  # it has links of its own, and not its model's
)
LINK = record(ends=("i4", 2), order="i4", mark="i4")  # the ends count from the frame's first atom
SITE = record(
    position=("i8", 3),
    place=("f8", 3),  # the same in angstrom
    element="i4",
    mark="i4",
    degree="i4",
    valence="i4",
    hydrogens="i4",
    neighbours=("i4", NEIGHBOURS),
    orders=("u1", NEIGHBOURS),
    colours=("i8", 4),  # hashes of the graph around it, to a growing depth
    earlier="i4",  # the same atom in the model frame, or NONE
    original="i4",  # the same in the first frame of that series
    parent="i4",
    queued="i4",  # the atom that has this one's rank in the order of placing
    ring="u1",  # the size of the smallest ring through the bond to its parent
    state="u1",
    mode="u1",
    depth="u1",  # in the last search that reached it
    visit="i8",  # the number of that search
)
SEARCH = record(number="i8", count="i8", found=("i4", 48))


def _by_element(default: float, **values: float) -> np.ndarray:
    return np.array([values.get(symbol, default) for symbol in SYMBOLS] + [default] * (256 - len(SYMBOLS)))


# Covalent radii in angstrom. Metals and noble gases get none, as their bonds come and go.
RADII = _by_element(
    0,
    H=0.32,
    B=0.85,
    C=0.75,
    N=0.71,
    O=0.66,
    F=0.62,
    Si=1.14,
    P=1.08,
    S=1.04,
    Cl=1.0,
    As=1.2,
    Se=1.18,
    Br=1.16,
    I=1.36,
)
VALENCES = _by_element(2, H=1, B=3, C=4, N=3, F=1, Si=4, P=3, Cl=1, Br=1, I=1).astype(np.int64)
KINDS = _by_element(0, H=1, C=2, N=3, O=4, F=5, P=6, As=6, S=7, Se=7, Cl=8, Br=9, I=9, B=10, Si=10).astype(
    np.int64
)


@helper
def connect(sites: np.ndarray, start: int, link: Record) -> None:
    for end in range(2):
        site, other = sites[start + link.ends[end]], start + link.ends[1 - end]
        if site.degree < NEIGHBOURS:
            site.neighbours[site.degree], site.orders[site.degree] = other, link.order
            site.degree += 1
            site.valence += link.order if 0 < link.order < 4 else 1
            site.hydrogens += sites[other].element == HYDROGEN


@helper
def explore(search: Record, sites: np.ndarray, origin: int, barred: int, reach: int, state: int) -> None:
    """Breadth first over atoms of at least `state`, never through `barred`, until `search.found` is full."""
    search.number += 1
    search.found[0], search.count, head = origin, 1, 0
    sites[origin].visit, sites[origin].depth = search.number, 0
    while head < search.count and sites[search.found[head]].depth < reach:
        site = sites[search.found[head]]
        head += 1
        for slot in range(site.degree):
            index = site.neighbours[slot]
            other = sites[index]
            if other.visit != search.number and index != barred and other.state >= state:
                if search.count == len(search.found):
                    return
                other.visit, other.depth, search.found[search.count] = search.number, site.depth + 1, index
                search.count += 1
