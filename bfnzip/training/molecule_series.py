"""More for the molecule network to learn from: the training molecules retold, twisted and set in motion."""

import math
from collections.abc import Iterator

import numpy as np

from bfnzip.codecs.flows.molecule.tables import HYDROGEN
from bfnzip.codecs.molecules import ATOM, BOND, FRAME, Molecules

Random = np.random.Generator
MOTION_SHARE = 45  # one molecule in so many gets a trajectory, and as many a set of conformers
LARGEST_MOVED = 150  # atoms; the matrices here are dense
# Solvents as a central element, its hydrogens, their distance in angstrom and their angle in degrees.
SOLVENTS = (
    (8, 2, 0.97, 104.5),
    (8, 2, 1.0, 109.5),
    (7, 3, 1.02, 106.7),
    (16, 2, 1.34, 92.0),
    (18, 0, 0.0, 0.0),
)


def places_of(molecules: Molecules) -> np.ndarray:
    decimals = molecules.frames["decimals"].repeat(molecules.frames["atoms"])
    return molecules.atoms["position"] / 10.0 ** decimals[:, None]


def series(elements: np.ndarray, bonds: np.ndarray, places: np.ndarray, decimals: int) -> Molecules:
    """Frames of one molecule, from places as (frame, atom, axis)."""
    atoms = np.zeros(places.shape[:2], ATOM)
    atoms["element"], atoms["position"] = elements, np.rint(places * 10.0**decimals)
    frames = np.array([(len(elements), len(bonds), decimals)] * len(places), FRAME)
    return Molecules(frames, atoms.ravel(), np.tile(bonds, len(places)))


def retellings(run: Molecules, random: Random) -> Iterator[Molecules]:
    """`run` itself. Molecules with bonds also come in forms that other kinds of file have."""
    yield run
    if not len(run.bonds):
        return
    molecules = run.cut([1] * len(run.frames))
    solid = [molecule for molecule in molecules if molecule.atoms["position"].any(0).all()]
    yield Molecules.joined([_renumbered(molecules[i], random) for i in random.permutation(len(molecules))])
    if not solid:
        return
    yield unbonded(Molecules.joined([_renumbered(molecule, random) for molecule in solid]), True)
    blur = _between(random, 0.003, 0.08)
    yield unbonded(Molecules.joined([_blurred(molecule, blur, random) for molecule in solid]), False)
    for molecule in solid:
        if len(molecule.atoms) > LARGEST_MOVED:
            continue
        if random.random() * MOTION_SHARE < 1:
            yield _trajectory(molecule, random)
        if random.random() * MOTION_SHARE < 3:
            yield _conformers(molecule, random)
        if random.random() * MOTION_SHARE < 0.5:
            yield _liquid(random)


def unbonded(run: Molecules, hydrogens: bool) -> Molecules:
    """As an XYZ or PDB file would have it. Each frame keeps its first atom, so that none is empty."""
    frames, starts = run.frames.copy(), run.frames["atoms"].cumsum() - run.frames["atoms"]
    kept = (run.atoms["element"] != HYDROGEN) | hydrogens
    kept[starts] = True
    atoms = run.atoms[kept]
    atoms["mark"], frames["bonds"], frames["atoms"] = 0, 0, np.add.reduceat(kept, starts, dtype=np.int32)
    return Molecules(frames, atoms, run.bonds[:0])


def _between(random: Random, low: float, high: float) -> float:
    return low * (high / low) ** random.random()


def _turn(random: Random) -> np.ndarray:
    return np.linalg.qr(random.normal(size=(3, 3)))[0]


def _renumbered(molecule: Molecules, random: Random) -> Molecules:
    """Its mirror image, so numbered that the walk takes another way through it."""
    order = random.permutation(len(molecule.atoms))
    atoms, bonds = molecule.atoms[order], random.permutation(molecule.bonds)
    atoms["position"][:, 0] *= -1
    atoms["mark"], bonds["ends"] = 0, np.argsort(order)[bonds["ends"]]
    return Molecules(molecule.frames, atoms, bonds)


def _blurred(molecule: Molecules, blur: float, random: Random) -> Molecules:
    """With errors of measurement, as in a crystal structure."""
    places = places_of(molecule) + random.normal(0, blur, (len(molecule.atoms), 3))
    return series(molecule.atoms["element"], molecule.bonds, places[None], 3)


def _adjacency(count: int, bonds: np.ndarray) -> np.ndarray:
    matrix = np.eye(count)
    matrix[*bonds["ends"].T] = matrix[*bonds["ends"].T[::-1]] = 1
    return matrix


def _conformers(molecule: Molecules, random: Random) -> Molecules:
    """Turned about single bonds that are in no ring, and then disturbed a little."""
    start, bonds, rotors = places_of(molecule), molecule.bonds, []
    for number in np.flatnonzero(bonds["order"] == 1):
        (a, b), matrix = bonds["ends"][number], _adjacency(len(start), np.delete(bonds, number))
        side = np.arange(len(start)) == b
        while (grown := matrix @ side > 0).sum() > side.sum():
            side = grown
        if not side[a] and 1 < side.sum() < len(start) - 1:
            rotors.append((a, b, side))
    frames, blur, wobble = [], _between(random, 1e-4, 6e-3), _between(random, 0.005, 0.15)
    aligned, bonded = random.random() < 0.6, random.random() < 0.4
    for _ in range(random.integers(2, 14)):
        places = start.copy()
        for a, b, side in rotors:
            angle = random.normal(0, wobble) + (random.random() < 0.3) * random.choice([-2.1, 2.1, math.pi])
            axis = (places[b] - places[a]) / (np.linalg.norm(places[b] - places[a]) + 1e-9)
            arm = places[side] - places[b]
            normal = np.cross(axis, arm)
            places[side] += math.sin(angle) * normal + (1 - math.cos(angle)) * np.cross(axis, normal)
        places += random.normal(0, blur, places.shape)
        frames.append(places if aligned else (places - places.mean(0)) @ _turn(random))
    return series(
        molecule.atoms["element"],
        bonds[: None if bonded else 0],
        np.array(frames),
        int(random.integers(4, 7)),
    )


def _trajectory(molecule: Molecules, random: Random) -> Molecules:
    frames = 2000 // len(molecule.atoms) + 3
    return _in_motion(molecule.atoms["element"], molecule.bonds, places_of(molecule), min(frames, 50), random)


def _liquid(random: Random) -> Molecules:
    element, hydrogens, length, degrees = SOLVENTS[random.integers(len(SOLVENTS))]
    sine = math.sin(math.radians(degrees) / 2) / math.sin(math.pi / max(hydrogens, 2))
    around = 2 * math.pi * np.arange(hydrogens) / max(hydrogens, 1)
    arms = (
        length
        * np.c_[sine * np.cos(around), sine * np.sin(around), np.full(hydrogens, math.sqrt(1 - sine**2))]
    )
    centres = 4.5 * random.permutation(np.indices((4, 4, 4)).reshape(3, -1).T)[:30]
    places = np.concatenate([centre + np.r_[[np.zeros(3)], arms @ _turn(random)] for centre in centres])
    elements = np.tile([element] + [HYDROGEN] * hydrogens, len(centres))
    bonds = np.zeros(len(centres) * hydrogens, BOND)
    light = np.flatnonzero(elements == HYDROGEN)
    bonds["ends"] = np.c_[light - light % (hydrogens + 1), light]
    return _in_motion(elements, bonds, places, 24, random)


def _in_motion(
    elements: np.ndarray, bonds: np.ndarray, start: np.ndarray, count: int, random: Random
) -> Molecules:
    """Langevin dynamics with springs between atoms up to three bonds apart. Units are fs, Å and dalton."""
    near = _adjacency(len(start), bonds)
    reach = [(np.linalg.matrix_power(near, power) > 0) for power in (1, 2, 3)]
    stiffness = np.triu(0.26 * reach[0] + 0.035 * reach[1] + _between(random, 3e-4, 3e-3) * reach[2], 1)
    first, second = stiffness.nonzero()
    incidence = np.eye(len(start))[first] - np.eye(len(start))[second]
    rest, springs = np.linalg.norm(incidence @ start, axis=1), stiffness[first, second]
    masses = np.where(elements == HYDROGEN, 1.0, 2.0 * elements + 1)[:, None]
    speeds = np.sqrt(8.3e-7 * _between(random, 100, 900) / masses)
    interval, friction = _between(random, 0.4, 60), _between(random, 1e-4, 0.04)
    substeps = math.ceil(interval)
    step, places, velocities = (
        interval / substeps,
        start.copy(),
        1.4 * speeds * random.normal(size=start.shape),
    )
    keep, tether, frames = (
        math.exp(-friction * step),
        random.choice([0, 1]) * _between(random, 2e-4, 6e-3),
        [],
    )
    for _ in range((count + 1) * substeps):
        spans = incidence @ places
        pulls = springs * (rest / (np.sqrt((spans * spans).sum(1)) + 1e-9) - 1)
        forces = incidence.T @ (spans * pulls[:, None]) - tether * (places - start)
        velocities = keep * velocities + step * forces / masses
        velocities += math.sqrt(1 - keep**2) * speeds * random.normal(size=start.shape)
        places = places + step * velocities
        frames.append(places)
    return series(
        elements, bonds[:0], np.array(frames[substeps::substeps]).clip(-1e4, 1e4), random.choice([3, 5, 6, 8])
    )
