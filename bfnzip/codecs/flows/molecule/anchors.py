"""Guesses at the next atom's coordinates, and the record of how well each has done.

Four memories, from the very atom in the model frame down to any bond between the same elements, each
offer their last and their mean coordinates. Three guesses come from earlier frames' positions, and three
from the geometry so far.
"""

import math

import numpy as np

from bfnzip.codecs.flows.molecule.chart import (
    ANGLE,
    DISTANCE,
    TORSION,
    Vector,
    arctangent,
    between,
    centre,
    cosine_and_sine,
    dot,
    plus,
    spherical,
    vector,
    wrapped,
)
from bfnzip.codecs.flows.molecule.network import COMPONENTS, HINTS
from bfnzip.codecs.flows.molecule.scene import AFAR, LEVELS, LOOSE, REGRESSORS, SCENE, follow, usual_length
from bfnzip.codecs.flows.molecule.tables import NONE
from bfnzip.codecs.kernels import Record, exp, hashed, helper, i64, log, new_record, record

MOTION, GEOMETRY, ANCHORS = 2 * LEVELS, 2 * LEVELS + 3, 2 * LEVELS + 6
SHARED_SLOTS = 2**16  # each atom has one of its own besides
SLOT = record(
    key="i8",
    count="i4",
    atom="i4",
    values=("f8", (2, 3)),
    errors=("f4", (2, 3)),  # the last, then the mean
)
FIRST_ERRORS = (-4.5, -3.5, -1.5)  # logs, before anything is known
FREE_UNITS, LOOSE_UNITS = (-2.5, -1.6, -0.9), (0.0, -1.6, -0.9)
FREE_TORSIONS = np.array([3, 0, 1, -1, 2, -2, 3, 0, 1, -1, 3, 2, -2, 1, 3, 0]) * math.pi / 3
JUMP = 4.0  # square angstrom; an atom that moves further was wrapped around its box


def new_scene() -> Record:
    scene = new_record(SCENE)
    scene["trends"] = scene["lasts"] = np.array(FIRST_ERRORS)[:, None]
    return scene


@helper
def _offer(scene: Record, coordinate: int, k: int, value: float) -> None:
    scene.anchors[coordinate, k], scene.present[coordinate, k] = value, 1
    scene.log_units[coordinate, k] = scene.trends[scene.role, coordinate, k]


@helper
def gather(scene: Record, chart: Record, sites: np.ndarray, slots: np.ndarray, index: int) -> None:
    site, loose = sites[index], scene.role == LOOSE
    length = AFAR if scene.a == NONE else 3.0 if loose else usual_length(site, sites[scene.a], scene.order)
    for coordinate in range(3):
        for k in range(COMPONENTS):
            default = (length, math.pi / 2 if loose else 1.95, FREE_TORSIONS[k] * (scene.a != NONE))
            scene.anchors[coordinate, k], scene.present[coordinate, k] = default[coordinate], 0
            scene.log_units[coordinate, k] = (LOOSE_UNITS if loose else FREE_UNITS)[coordinate]
    _look_up(scene, chart, sites, slots, index)
    if site.earlier != NONE:
        guesses = (follow(sites, site), *_extrapolate(scene, sites, index))
        for number in range(3 if sites[site.earlier].earlier != NONE else 1):
            values = spherical(chart, guesses[number])
            for coordinate in range(3):
                _offer(scene, coordinate, MOTION + number, values[coordinate])
    elif chart.flat >= 0 and not loose:
        for number in range(3):
            _offer(scene, TORSION, MOTION + number, (2 + number) * math.pi / 3)
    if scene.b != NONE:
        _offer(scene, DISTANCE, GEOMETRY, spherical(chart, vector(sites[scene.b].place))[DISTANCE])
    if scene.sibling != NONE:
        opposite, sibling = (
            spherical(chart, vector(scene.completion)),
            spherical(chart, vector(sites[scene.sibling].place)),
        )
        _offer(scene, ANGLE, GEOMETRY, opposite[ANGLE])
        _offer(scene, TORSION, GEOMETRY, opposite[TORSION])
        _offer(scene, DISTANCE, GEOMETRY + 1, sibling[DISTANCE])
        _offer(scene, ANGLE, GEOMETRY + 1, sibling[ANGLE])
        _offer(scene, TORSION, GEOMETRY + 1, -sibling[TORSION])
    if site.ring:
        corner = math.pi * (1 - 2 / site.ring)  # of a regular polygon
        _offer(scene, ANGLE, GEOMETRY + 2, corner)
        if chart.flat >= 0:
            _offer(scene, TORSION, GEOMETRY + 1, corner)
            _offer(scene, TORSION, GEOMETRY + 2, -corner)
    elif scene.present[TORSION, 4]:  # the mirror image
        _offer(scene, TORSION, GEOMETRY + 2, -scene.anchors[TORSION, 4])


@helper
def _look_up(scene: Record, chart: Record, sites: np.ndarray, slots: np.ndarray, index: int) -> None:
    site, chain = sites[index], (index, scene.a, scene.b, scene.c)
    common = scene.role + 8 * (scene.siblings + 8 * (site.ring + 16 * (scene.order + 8 * (chart.flat >= 0))))
    own, deep, near, plain = scene.role, common, common + (scene.path << 16), common
    for number in range(4):
        if chain[number] != NONE:
            other = sites[chain[number]]
            own = hashed(own, chain[number] - index)
            deep = hashed(deep, other.colours[(3, 2, 1, 1)[number]])
            near = hashed(near, other.colours[int(number == 1)] if number < 3 else i64(other.element))
            plain = hashed(plain, other.element + 256 * other.degree) if number < 2 else plain
    keys = (own, deep, near, plain)
    for level in range(LEVELS):
        scene.keys[level] = keys[level]
        scene.slots[level] = keys[level] & SHARED_SLOTS - 1 if level else SHARED_SLOTS + site.original
        slot = slots[scene.slots[level]]
        # The deep memory adds little to the atom's own, and so leaves two components free.
        if slot.count and slot.key == keys[level] and not (level == 1 and scene.present[0, 0]):
            for kind in range(min(slot.count, 2)):
                for coordinate in range(3):
                    _offer(scene, coordinate, 2 * level + kind, slot.values[kind, coordinate])
                    if slot.count > 1:
                        scene.log_units[coordinate, 2 * level + kind] = slot.errors[kind, coordinate]


@helper
def _history(sites: np.ndarray, index: int) -> tuple[Vector, Vector]:
    """The step that led to an atom's place, and how it differs from the step before. Zero where unknown."""
    step = change = (0.0, 0.0, 0.0)
    if index != NONE and sites[index].earlier != NONE:
        earlier = sites[sites[index].earlier]
        step = between(earlier, sites[index])
        if earlier.earlier != NONE:
            change = plus(step, between(sites[earlier.earlier], earlier), -1.0)
    return (
        (step, change) if dot(step, step) + dot(change, change) < JUMP else ((0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
    )


@helper
def _extrapolate(scene: Record, sites: np.ndarray, index: int) -> tuple[Vector, Vector]:
    """A least-squares fit to the motion of the atom and its parent, and the motion carried on as it was."""
    earlier = i64(sites[index].earlier)
    (step, change), (carried, jolt) = _history(sites, earlier), _history(sites, scene.a)
    jerk = plus(change, _history(sites, i64(sites[earlier].earlier))[1], -1.0)
    regressors, fitted = (
        (step, change, jerk, carried, jolt, _history(sites, scene.b)[1]),
        vector(sites[earlier].place),
    )
    for i in range(REGRESSORS):
        scene.regressors[i, 0], scene.regressors[i, 1], scene.regressors[i, 2] = regressors[i]
        fitted = plus(fitted, regressors[i], scene.coefficients[scene.role, i])
    return fitted, plus(plus(vector(sites[earlier].place), step, 1.0), jolt, 1.0)


@helper
def _refit(scene: Record, sites: np.ndarray, index: int) -> None:
    """Adds the atom to the normal equations, and takes a Gauss-Seidel sweep."""
    moments, coefficients, rows = scene.moments[scene.role], scene.coefficients[scene.role], scene.regressors
    step = between(sites[sites[index].earlier], sites[index])
    if dot(step, step) < JUMP:
        rows[-1, 0], rows[-1, 1], rows[-1, 2] = step
        for i in range(REGRESSORS):
            for j in range(REGRESSORS + 1):
                moments[i, j] = (
                    0.998 * moments[i, j]
                    + dot(vector(rows[i]), vector(rows[j]))
                    + 1e-14 * (i == j or j == REGRESSORS)
                )
            rest = moments[i, -1]
            for j in range(REGRESSORS):
                rest -= moments[i, j] * coefficients[j] * (i != j)
            coefficients[i] = max(min(rest / (moments[i, i] + 1e-10), 4.0), -4.0)


@helper
def error_of(scene: Record, coordinate: int, k: int, value: float) -> float:
    error = value - scene.anchors[coordinate, k]
    return wrapped(error) if coordinate == TORSION else error


@helper
def _close_ring(scene: Record, chart: Record, sites: np.ndarray, index: int) -> None:
    """The torsions at which a bond to the closing atom would have its usual length."""
    target = sites[scene.closure]
    far, polar, around = spherical(chart, vector(target.place))
    own, spread = centre(chart, DISTANCE), 0.0
    (height, radius), (own_height, own_radius) = cosine_and_sine(polar), cosine_and_sine(centre(chart, ANGLE))
    if scene.path == 1:
        length = usual_length(sites[index], target, 1) - 0.1 * (target.degree < 4 and sites[index].degree < 4)
        cosine = (own * own + far * far - length * length) / max(2 * own * far, 1e-9) - height * own_height
        cosine = max(min(cosine / max(radius * own_radius, 1e-9), 1.0), -1.0)
        spread = arctangent(math.sqrt(1 - cosine * cosine), cosine)
        _offer(scene, TORSION, GEOMETRY + 1, around - spread)
    _offer(scene, TORSION, GEOMETRY + 2, around + spread)


@helper
def _squash(z: float) -> float:
    return z / (2 + abs(z) / 2)


@helper
def hint(
    scene: Record, chart: Record, sites: np.ndarray, slots: np.ndarray, index: int, coordinate: int
) -> None:
    """Fills a head's own inputs: eight for each anchor, and the cell's earlier coordinates."""
    if coordinate == TORSION and scene.closure != NONE and chart.flat < 0:
        _close_ring(scene, chart, sites, index)
    hints, units, present = scene.hints[coordinate], scene.log_units[coordinate], scene.present[coordinate]
    before, leader = DISTANCE if chart.flat >= 0 else coordinate - 1, COMPONENTS - 1
    for k in range(ANCHORS):
        leader = k if present[k] and (units[k] < units[leader] or not present[leader]) else leader
    for i in range(HINTS):
        hints[i] = 0
    for k in range(ANCHORS):
        if not present[k]:
            continue
        own, anchor, usual = hints[8 * k :], scene.anchors[coordinate, k], FIRST_ERRORS[coordinate]
        own[0], own[1] = 1, (units[k] - usual) / 2
        own[2] = (scene.lasts[scene.role, coordinate, k] - units[k]) / 2
        own[3] = _squash(error_of(scene, coordinate, leader, anchor) / exp(units[leader]))
        if coordinate == TORSION:
            own[4], own[5] = cosine_and_sine(wrapped(anchor))
        else:
            own[4] = _squash((anchor - scene.anchors[coordinate, -1]) * (24, 8)[coordinate])
            own[5] = (scene.trends[scene.role, coordinate, k] - units[k]) / 2
        if coordinate == DISTANCE:
            own[6] = 1 / slots[scene.slots[k // 2]].count if k < MOTION else 0
        elif scene.present[before, k]:
            error = error_of(scene, before, k, centre(chart, before))
            own[6] = (log(abs(error) + chart.steps[before] / 4) - FIRST_ERRORS[before]) / 2
            own[7] = _squash(error / exp(scene.log_units[before, k]))
    rest = hints[8 * ANCHORS :]
    if coordinate != DISTANCE:
        stretch = centre(chart, DISTANCE) - scene.anchors[DISTANCE, -1]
        rest[0], rest[1] = _squash(24 * stretch), _squash(4 * stretch)
    if coordinate == TORSION and chart.flat < 0:
        rest[2], rest[3] = 4 * (centre(chart, ANGLE) - 1.95), cosine_and_sine(centre(chart, ANGLE))[1]
    for role in range(2):
        for other in range(3):
            rest[4 + 3 * role + other] = (scene.trends[role, other, 5] - FIRST_ERRORS[other]) / 2


@helper
def remember(scene: Record, chart: Record, sites: np.ndarray, slots: np.ndarray, index: int) -> None:
    """Takes in the atom that has just been placed."""
    values, role = spherical(chart, vector(sites[index].place)), scene.role
    for coordinate in range(3):
        for k in range(ANCHORS):
            if scene.present[coordinate, k]:
                error = log(abs(error_of(scene, coordinate, k, values[coordinate])) + chart.unit / 4)
                scene.lasts[role, coordinate, k] = error
                scene.trends[role, coordinate, k] += (error - scene.trends[role, coordinate, k]) / 8
    for level in range(LEVELS):
        slot = slots[scene.slots[level]]
        if slot.key != scene.keys[level]:
            slot.key, slot.count = scene.keys[level], 0
        slot.count, slot.atom = min(slot.count + 1, (48, 16, 16, 32)[level]), index
        for coordinate in range(3):
            for kind in range(2):
                error = values[coordinate] - slot.values[kind, coordinate]
                error = wrapped(error) if coordinate == TORSION else error
                slot.values[kind, coordinate] += error / slot.count if kind else error
                if slot.count <= 2:
                    slot.errors[kind, coordinate] = scene.trends[role, coordinate, 2 * level + kind]
                size = log(abs(error) + chart.unit / 4)
                slot.errors[kind, coordinate] += (size - slot.errors[kind, coordinate]) / min(slot.count, 12)
    if sites[index].earlier != NONE:
        _refit(scene, sites, index)
