"""Codes the frames' atoms and links, in the file's own order, before any position."""

import numpy as np

from bfnzip.codecs.flows.molecule.chooser import (
    ATOM_MARK,
    BOND_MARK,
    ELEMENT,
    END,
    ESCAPE,
    FIRST_END,
    LINKING,
    MODEL,
    ORDER,
    STRAY,
    choose,
    code_header,
    code_integer,
    code_value,
)
from bfnzip.codecs.flows.molecule.tables import HYDROGEN, NONE, VALENCES, connect, explore
from bfnzip.codecs.kernels import Record, hashed, helper, i64, lean_kernel, record

SMALL_FRAME, NEAR = 200, 16  # in a larger frame, a bond's ends are sought only so near
NO_MORE = -2  # in the place of a bond's first end
TRAIL = record(
    ends=("i8", 2),  # of the last bond
    strays=("i8", 2),  # the last ends that were no candidates
    steps=("i8", 8),  # the latest first
    untouched=("i8", 2),  # the first heavy atom and hydrogen without a bond
    left="i8",  # atoms without a bond
    order="i8",
    orders="i8",
    marks="i8",
)


@lean_kernel
def code_graphs(
    channel: Record,
    chooser: Record,
    search: Record,
    trail: Record,
    frames: np.ndarray,
    sites: np.ndarray,
    links: np.ndarray,
) -> bool:
    """Whether the frames fit `sites` and `links`. Only a damaged archive makes them not fit."""
    start = first_link = back = linking = 0
    for number in range(len(frames)):
        frame = frames[number]
        back = code_integer(channel, chooser, MODEL, (number - frame.model) * (frame.model != NONE), back, 0)
        truth = frame.perceived + 2 * frame.relinked
        linking = code_header(channel, chooser, LINKING, truth, linking, min(back, 1), 0)
        frame.start, frame.perceived, frame.relinked = start, linking & 1, linking >> 1 & 1
        frame.model = number - back if back else NONE
        if not 0 <= back <= number or not (back or frame.relinked):
            return False
        if back:
            model = frames[frame.model]
            frame.atoms = model.atoms
            if frame.atoms > len(sites) - start:
                return False
        elif not _code_atoms(channel, chooser, frame, sites):
            return False
        for index in range(frame.atoms):
            site = sites[start + index]
            site.earlier, site.original = NONE, start + index
            if back:
                site.earlier = frames[frame.model].start + index
                earlier = sites[site.earlier]
                site.element, site.mark, site.original = earlier.element, earlier.mark, earlier.original
        if frame.relinked:
            frame.first_link = first_link
            if not _code_links(channel, chooser, search, trail, frame, sites, links):
                return False
            first_link += frame.links
        else:
            frame.first_link, frame.links = frames[frame.model].first_link, frames[frame.model].links
            for index in range(frame.first_link, frame.first_link + frame.links):
                connect(sites, start, links[index])
        if not (back or frame.perceived):
            _code_marks(channel, chooser, search, frame, sites)
        start += frame.atoms
    return start == len(sites)


@helper
def _code_atoms(channel: Record, chooser: Record, frame: Record, sites: np.ndarray) -> bool:
    """The elements. Where links are perceived the marks come with them, as names tell what is linked."""
    situation = chooser.situation
    recent = heavy = run = mark = marks = 0
    demand = 2  # the hydrogens that would saturate the atoms so far
    for index in range(len(sites) - frame.start + 1):
        site = sites[min(frame.start + index, len(sites) - 1)]
        situation[0], situation[1], situation[2] = min(index, 99), recent & 0xFF, recent & 0xFFFF
        situation[3], situation[4], situation[5] = recent, hashed(0, recent), min(heavy, 60)
        situation[6], situation[7] = max(min(demand, 60), -2), min(run, 40)
        situation[10], situation[11], situation[12] = mark, marks, frame.perceived
        element = code_value(channel, chooser, ELEMENT, site.element if index < frame.atoms else END, 9)
        if element >= END:
            frame.atoms = index
            return index > 0
        site.element, run = element, run + 1 if element == recent & 0xFF else 0
        recent, heavy = recent << 8 | element, heavy + (element != HYDROGEN)
        demand += VALENCES[element] - 2
        if frame.perceived:
            situation[8], situation[9], situation[13], situation[14], situation[15] = element, 0, 0, 0, 0
            site.mark = mark = code_value(channel, chooser, ATOM_MARK, site.mark, 16)
            marks = (marks << 16 | mark) & 0xFFFFFFFF
    return False


@helper
def _state(site: Record) -> int:
    return site.element + 256 * (site.degree + 8 * site.valence)


@helper
def _surroundings(sites: np.ndarray, site: Record) -> int:
    total = _state(site)
    for slot in range(site.degree):
        total += hashed(_state(sites[site.neighbours[slot]]), i64(site.orders[slot]))
    return total


@helper
def _code_marks(channel: Record, chooser: Record, search: Record, frame: Record, sites: np.ndarray) -> None:
    """After the bonds, which give away most charges and centres of chirality."""
    situation, mark, marks, special = chooser.situation, 0, 0, 0
    for index in range(frame.start, frame.start + frame.atoms):
        site = sites[index]
        explore(search, sites, index, NONE, 2, 0)
        situation[3] = situation[7] = situation[12] = 0
        situation[8], situation[9], situation[10], situation[11] = site.element, special, mark, marks
        situation[13], situation[14] = _state(site) + (site.hydrogens << 20), search.count
        situation[15] = _surroundings(sites, site)
        site.mark = mark = code_value(channel, chooser, ATOM_MARK, site.mark, 16)
        marks, special = (marks << 16 | mark) & 0xFFFFFFFF, mark or special


@helper
def _code_links(
    channel: Record,
    chooser: Record,
    search: Record,
    trail: Record,
    frame: Record,
    sites: np.ndarray,
    links: np.ndarray,
) -> bool:
    situation, start = chooser.situation, frame.start
    for end in range(2):
        trail.ends[end] = trail.strays[end] = trail.untouched[end] = start
    for age in range(len(trail.steps)):
        trail.steps[age] = 0
    trail.left, trail.order, trail.orders, trail.marks = frame.atoms, 0, 0, 0
    for index in range(len(links) - frame.first_link):
        link = links[frame.first_link + index]
        for end in range(2):
            truth = start + link.ends[end] if index < frame.links else NO_MORE
            count = _offer_ends(chooser, search, trail, frame, sites, end)
            found = choose(channel, chooser, FIRST_END + end, count, truth)
            if found == NO_MORE:
                frame.links = index
                return True
            if found == ESCAPE:
                trail.strays[end] += code_integer(channel, chooser, STRAY, truth - trail.strays[end], end, 0)
                found = trail.strays[end]
            if not start <= found < start + frame.atoms:
                return False
            for age in range(len(trail.steps) - 1, 0, -1):
                trail.steps[age] = trail.steps[age - 1]
            trail.steps[0] = _step(found - trail.ends[0]) + 64 * min(sites[found].degree, 1)
            trail.ends[end], link.ends[end] = found, found - start
        a, b = sites[trail.ends[0]], sites[trail.ends[1]]
        trail.left -= (a.degree == 0) + (b.degree == 0)
        if frame.perceived:
            link.order = 1
        else:
            situation[0], situation[1] = _state(a), _state(b)
            situation[2], situation[3] = _surroundings(sites, a), _surroundings(sites, b)
            situation[4], situation[5], situation[6] = trail.order, trail.orders & 0xFF, trail.orders
            situation[7], situation[8], situation[9] = b.depth * (b.visit == search.number), 0, 0
            situation[10], situation[11] = min(trail.left, 8), trail.steps[0]
            link.order = code_value(channel, chooser, ORDER, link.order, 8)
            situation[4], situation[5], situation[6] = link.order, trail.marks & 0xFF, trail.marks
            link.mark = code_value(channel, chooser, BOND_MARK, link.mark, 16)
            trail.order = link.order
            trail.orders, trail.marks = trail.orders << 4 | link.order, trail.marks << 8 | link.mark
        connect(sites, start, link)
    return False


@helper
def _step(difference: int) -> int:
    """Exact when near, and rough when far."""
    size = abs(difference)
    size = size if size < 16 else min(14 + size // 8, 24)
    return size if difference >= 0 else -size


@helper
def _offer_ends(
    chooser: Record, search: Record, trail: Record, frame: Record, sites: np.ndarray, end: int
) -> int:
    """Lists the atoms that could take another bond, outwards from the latest first end."""
    situation, start, stop = chooser.situation, frame.start, frame.start + frame.atoms
    pivot, other, history = trail.ends[0], trail.ends[1], 0
    for light in range(2):
        while trail.untouched[light] < stop and (
            sites[trail.untouched[light]].degree
            or (sites[trail.untouched[light]].element == HYDROGEN) != light
        ):
            trail.untouched[light] += 1
    for age in range(len(trail.steps)):
        history = hashed(history, trail.steps[age])
        if age in (1, 3, 7):
            situation[age // 3] = history
    situation[3], situation[4] = _state(sites[pivot]), _state(sites[other])
    situation[5] = min(trail.left, 3) + 4 * (trail.untouched[0] == stop)
    situation[6], situation[9] = frame.perceived, _surroundings(sites, sites[pivot])
    situation[7], situation[8] = sites[pivot].mark * frame.perceived, sites[other].mark * frame.perceived
    if end:
        explore(search, sites, pivot, NONE, 7, 0)
    count, reach = 0, SMALL_FRAME if frame.atoms <= SMALL_FRAME else NEAR
    for way in (1, -1):
        heavy = light = 0
        last = min(pivot + reach, stop) if way > 0 else max(pivot - reach, start - 1)
        for index in range(pivot + (way if way < 0 or end else 0), last, way):
            site, facts = sites[index], chooser.facts[count]
            is_light = site.element == HYDROGEN
            if site.valence >= VALENCES[site.element] and (is_light or site.element == 6):
                continue
            facts[0], facts[1], facts[2] = _step(index - pivot), _step(index - other), _state(site)
            facts[3] = 2 * min(light if is_light else heavy, 6) + (way > 0)
            facts[4] = (index == trail.untouched[int(is_light)]) + 2 * min(
                sites[max(index - 1, start)].degree, 1
            )
            facts[5] = site.depth if end and site.visit == search.number else 0
            facts[6], chooser.values[count] = site.mark * frame.perceived, index
            light, heavy = light + is_light, heavy + (not is_light and site.valence < VALENCES[site.element])
            count += 1
    for value in range(NO_MORE + end, 0):
        for fact in range(7):
            chooser.facts[count, fact] = value - 100
        chooser.values[count] = value
        count += 1
    return count
