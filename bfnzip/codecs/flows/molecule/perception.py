"""What only an encoder works out: which frame repeats which, and links where a file gives no bonds."""

import numpy as np

from bfnzip.codecs.flows.molecule.tables import (
    FARTHEST_PLACE,
    FOUND_BONDS,
    FRAME,
    HYDROGEN,
    LINK,
    NONE,
    RADII,
    SITE,
)
from bfnzip.codecs.kernels import Record, hashed, helper, lean_kernel
from bfnzip.codecs.molecules import Molecules

BONDED, BROKEN = 1.22, 1.45  # times the sum of the radii
CELL = 3.4  # angstrom, the longest link
CROWD = 48  # atoms looked at in a cell, which only a file of overlapping atoms exceeds


def perceive(part: Molecules) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The frames, sites and links that a writer's walk starts from."""
    frames, sites, links = blank(*part.shape)
    counts, bonds = part.frames["atoms"], np.zeros(len(part.bonds), LINK)
    frames["start"], frames["atoms"] = counts.cumsum() - counts, counts
    frames["decimals"], frames["links"] = part.frames["decimals"], part.frames["bonds"]
    frames["perceived"] = frames["links"] == 0
    for name in part.atoms.dtype.names or ():
        sites[name] = part.atoms[name]
    for name in part.bonds.dtype.names or ():
        bonds[name] = part.bonds[name]
    scales = np.array([float(10**decimals) for decimals in part.frames["decimals"].tolist()])
    sites["place"] = (sites["position"] / scales.repeat(counts)[:, None]).clip(
        -FARTHEST_PLACE, FARTHEST_PLACE
    )
    kinds, models, bond = sites["element"] << 16 | sites["mark"], [], 0
    latest: dict[tuple[bytes, bytes], int] = {}
    for number, (start, atoms, count) in enumerate(frames[["start", "atoms", "links"]].tolist()):
        key = kinds[start : start + atoms].tobytes(), bonds[bond : bond + count].tobytes()
        models.append(latest.get(key, NONE))
        latest[key], bond = number, bond + count
    frames["model"] = models
    _link_frames(frames, sites, bonds, links, np.empty((2, 2 * counts.max()), np.int64))
    return frames, sites, links


def blank(frames: int, atoms: int, bonds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.zeros(frames, FRAME), np.zeros(atoms, SITE), np.zeros(bonds + FOUND_BONDS * atoms + 1, LINK)


@lean_kernel
def _link_frames(
    frames: np.ndarray, sites: np.ndarray, bonds: np.ndarray, links: np.ndarray, grid: np.ndarray
) -> None:
    first_link = bond = 0
    for number in range(len(frames)):
        frame = frames[number]
        frame.first_link, frame.relinked = first_link, frame.model == NONE
        for index in range(frame.links):
            links[first_link + index] = bonds[bond + index]
        bond += frame.links
        if frame.perceived:
            _find_links(frame, sites, links, grid)
            if frame.model != NONE:
                _compare(frame, frames[frame.model], sites, links)
        if frame.relinked:
            first_link += frame.links
        else:
            frame.first_link, frame.links = frames[frame.model].first_link, frames[frame.model].links


@helper
def _squared_distance(a: Record, b: Record) -> float:
    x, y, z = a.place[0] - b.place[0], a.place[1] - b.place[1], a.place[2] - b.place[2]
    return x * x + y * y + z * z


@helper
def _within(a: Record, b: Record, slack: float) -> bool:
    limit = slack * (RADII[a.element] + RADII[b.element])
    return _squared_distance(a, b) < limit * limit


@helper
def _find_links(frame: Record, sites: np.ndarray, links: np.ndarray, grid: np.ndarray) -> None:
    """From each atom to those before it, latest first. `grid` holds a chain of atoms for each hashed cell."""
    size, heads, chain = 2 * frame.atoms, grid[0], grid[1]
    for cell in range(size):
        heads[cell] = NONE
    for index in range(frame.atoms):
        site, own = sites[frame.start + index], frame.first_link + frame.links
        if not RADII[site.element]:
            continue
        found, most = 0, 1 if site.element == HYDROGEN else FOUND_BONDS
        x, y, z = int(site.place[0] // CELL), int(site.place[1] // CELL), int(site.place[2] // CELL)
        for near in range(27):
            other = heads[hashed(hashed(hashed(0, x + near % 3), y + near // 3 % 3), z + near // 9) % size]
            for _ in range(CROWD):
                if other == NONE:
                    break
                new = found < most and _within(site, sites[frame.start + other], BONDED)
                for slot in range(own, own + found):
                    new &= links[slot].ends[1] != other
                if new:
                    slot, found = own + found, found + 1
                    links[slot].ends[0], links[slot].order, links[slot].mark = index, 1, 0
                    while slot > own and links[slot - 1].ends[1] < other:
                        links[slot].ends[1] = links[slot - 1].ends[1]
                        slot -= 1
                    links[slot].ends[1] = other
                other = chain[other]
        frame.links += found
        cell = hashed(hashed(hashed(0, x + 1), y + 1), z + 1) % size
        chain[index], heads[cell] = heads[cell], index


@helper
def _compare(frame: Record, model: Record, sites: np.ndarray, links: np.ndarray) -> None:
    """Keeps the model's links while they fit. An isomer that lies elsewhere has no use for the model."""
    broken = still = 0
    for index in range(model.first_link, model.first_link + model.links):
        ends = links[index].ends
        broken += not _within(sites[frame.start + ends[0]], sites[frame.start + ends[1]], BROKEN)
    for index in range(frame.atoms):
        still += _squared_distance(sites[frame.start + index], sites[model.start + index]) < 0.25
    misfits, moving = broken + max(frame.links - model.links, 0), 4 * still >= 3 * frame.atoms
    frame.relinked = misfits > frame.links // (8 if moving else 40)
    if frame.relinked and not moving:
        frame.model = NONE
