"""What is known around the next atom: its chart, and the inputs of the network's trunk."""

import math

import numpy as np

from bfnzip.codecs.flows.molecule.chart import (
    Vector,
    across,
    between,
    direction,
    dot,
    local,
    orient,
    plus,
    vector,
)
from bfnzip.codecs.flows.molecule.network import COMPONENTS, HINTS, INPUTS
from bfnzip.codecs.flows.molecule.tables import HYDROGEN, KINDS, NONE, PLACED, RADII, ROOT, explore
from bfnzip.codecs.kernels import Record, helper, i64, log, record

# Atoms of one role are alike in how well they can be predicted.
HEAVY, LIGHT, LOOSE, SECOND_ATOM, THIRD_ATOM = range(ROLES := 5)
AFAR = 16.0  # a chart this far away is nearly Cartesian
NEAREST = 8
LEVELS, REGRESSORS = 4, 6
SCENE = record(
    inputs=("f4", INPUTS),
    hints=("f4", (3, HINTS)),
    anchors=("f8", (3, COMPONENTS)),
    present=("f4", (3, COMPONENTS)),  # a component without its anchor is free, around a default
    log_units=("f4", (3, COMPONENTS)),
    trends=("f4", (ROLES, 3, COMPONENTS)),  # the mean log error of each anchor
    lasts=("f4", (ROLES, 3, COMPONENTS)),
    moments=("f8", (ROLES, REGRESSORS, REGRESSORS + 1)),  # of the fit to earlier frames
    coefficients=("f8", (ROLES, REGRESSORS)),
    regressors=("f8", (REGRESSORS + 1, 3)),
    slots=("i8", LEVELS),
    keys=("i8", LEVELS),
    distances=("f8", 48),
    role="i8",
    a="i8",  # the atoms that fix the chart, or NONE
    b="i8",
    c="i8",
    siblings="i8",  # placed neighbours of the parent
    sibling="i8",  # one of those, other than b and if possible c
    closure="i8",  # the placed atom that a ring leads back to, or NONE
    path="i8",  # the bonds on the way there
    order="i8",
    completion=("f8", 3),  # a point away from all the parent's placed neighbours
)


@helper
def follow(sites: np.ndarray, site: Record) -> Vector:
    """Where an atom would be if it had moved as its parent did since the model frame."""
    place = vector(sites[site.earlier].place)
    if site.state == ROOT:
        return place
    return plus(place, between(sites[sites[site.parent].earlier], sites[site.parent]), 1.0)


@helper
def survey(scene: Record, chart: Record, search: Record, sites: np.ndarray, index: int, home: int) -> None:
    """Finds the rings through the atom and its chart. Leaves the placed atoms nearby in `search`.

    `home` is the first atom placed in the frame before.
    """
    site = sites[index]
    scene.a, scene.b, scene.c, scene.sibling, scene.closure = site.parent, NONE, NONE, NONE, NONE
    scene.path = scene.siblings = scene.order = site.ring = search.count = 0
    if site.state != ROOT:
        _find_rings(scene, search, sites, index)
        explore(search, sites, scene.a, NONE, 4, PLACED)
    elif site.earlier == NONE:  # the roots before it may hint at a pattern
        other = scene.a
        while other != NONE and search.count < 3:
            search.found[search.count], sites[other].depth, other = other, 2, sites[other].parent
            search.count += 1
    else:
        scene.a = NONE
    guess = vector(sites[home].place) if home != NONE else (0.0, 0.0, 0.0)
    if site.earlier != NONE:
        guess = follow(sites, site)
    origin = plus(guess, _axis(int(chart.flat == 0)), -AFAR)
    if scene.a != NONE:
        origin = vector(sites[scene.a].place)
    guided = site.earlier != NONE or scene.a == NONE
    _aim(scene, chart, search, sites, origin, direction(plus(guess, origin, -1.0)) if guided else _axis(0))
    if site.state == ROOT:
        scene.role = LOOSE
    elif scene.c == NONE:
        scene.role = SECOND_ATOM if scene.b == NONE else THIRD_ATOM
    else:
        scene.role = LIGHT if site.element == HYDROGEN else HEAVY


@helper
def _axis(number: int) -> Vector:
    return 1.0 * (number == 0), 1.0 * (number == 1), 1.0 * (number == 2)


@helper
def _aim(
    scene: Record, chart: Record, search: Record, sites: np.ndarray, origin: Vector, meridian: Vector
) -> None:
    """Turns the chart's pole to atom b and its meridian to c. Without them, `meridian` is on the equator."""
    pole = completion = (0.0, 0.0, 0.0)
    for number in range(1, search.count):
        other = search.found[number]
        if number == 1 or (other == sites[scene.a].parent and sites[other].depth == 1):
            scene.b, pole = other, direction(between(sites[scene.a], sites[other]))
    if dot(pole, pole) < 0.5:
        pole = direction(across(_axis(2 if abs(meridian[2]) < 0.8 else 1), meridian))
    for number in range(1, search.count):
        other = search.found[number]
        way = direction(between(sites[scene.a], sites[other]))
        if scene.c == NONE and other != scene.b and abs(dot(way, pole)) < 0.99:
            scene.c, meridian = other, way
        if sites[other].depth == 1:
            completion = plus(completion, way, -1.0)
            scene.siblings += 1
            scene.sibling = other if other != scene.b else scene.sibling
    if chart.flat >= 0:  # the pole stands on the drawing, and torsions go from b towards c
        side, meridian = meridian, pole if scene.b != NONE else meridian
        orient(chart, origin, _axis(chart.flat), meridian)
        mirrored = scene.c != NONE and dot(side, vector(chart.axes[1])) < 0
        pole = plus((0.0, 0.0, 0.0), _axis(chart.flat), -1.0 if mirrored else 1.0)
    orient(chart, origin, pole, meridian)
    scene.completion[0], scene.completion[1], scene.completion[2] = plus(origin, completion, 1.0)


@helper
def _order(site: Record, other: int) -> int:
    for slot in range(site.degree):
        if site.neighbours[slot] == other:
            return min(i64(site.orders[slot]), 4)
    return 0


@helper
def _find_rings(scene: Record, search: Record, sites: np.ndarray, index: int) -> None:
    site = sites[index]
    parent = i64(site.parent)
    scene.order = _order(site, parent)
    explore(search, sites, index, parent, 6, 0)
    for number in range(search.count - 1, 0, -1):
        other = sites[search.found[number]]
        if other.state == PLACED:
            scene.closure, scene.path = search.found[number], other.depth
        if other.degree > 1 and _order(other, parent):
            site.ring = other.depth + 2


@helper
def usual_length(a: Record, b: Record, order: int) -> float:
    return (
        (RADII[a.element] or 1.4) + (RADII[b.element] or 1.4) - (0.12 * (order - 1) if 1 < order < 4 else 0)
    )


@helper
def describe(
    scene: Record, chart: Record, search: Record, sites: np.ndarray, index: int, frame: Record
) -> None:
    """Fills the trunk's inputs."""
    x, at, chain = scene.inputs, 0, (index, scene.a, scene.b, scene.c)
    for i in range(INPUTS):
        x[i] = 0
    for number in range(4):
        if chain[number] != NONE:
            site = sites[chain[number]]
            x[at + KINDS[site.element]] = 1
            x[at + 10 + min(max(site.degree, 1), 4)] = 1
            x[at + 15], x[at + 16] = site.hydrogens / 2, site.valence - site.degree
            x[at + 17] = RADII[site.element] - 0.75
            if site.ring:
                x[at + 15 + min(site.ring, 7)] = 1
            for slot in range(site.degree):
                other = sites[site.neighbours[slot]]
                x[at + 23] += (other.element in (7, 8, 9)) / 2
                x[at + 24] += (other.valence > other.degree or (other.element == 6 and other.degree < 4)) / 2
        at += 25
    orders = (
        scene.order,
        _order(sites[scene.a], scene.b) if scene.b != NONE else 0,
        max(_order(sites[scene.c], scene.a), _order(sites[scene.c], scene.b)) if scene.c != NONE else 0,
    )
    for number in range(3):
        if orders[number] > 1:
            x[at + 3 * number + orders[number] - 2] = 1
    x[at + 9 + min(scene.siblings, 4)] = x[at + 14 + scene.role] = 1
    x[at + 19], x[at + 20], x[at + 21] = chart.flat >= 0, frame.perceived, frame.model != NONE
    x[at + 22] = max(log(chart.unit) / 2 + 4.6, -1.0)
    if scene.closure != NONE:
        x[at + 22 + min(scene.path, 5)] = 1
        x[at + 28], x[at + 29] = scene.closure == scene.b, scene.closure == scene.c
        _put_atom(x[at + 30 :], chart, sites[scene.closure])
    at += 36
    for number in range(1, search.count):
        offset = between(sites[scene.a], sites[search.found[number]])
        scene.distances[number] = dot(offset, offset) + 4.0 * (sites[search.found[number]].depth > 1)
    for _ in range(min(search.count - 1, NEAREST)):
        best = 1
        for number in range(2, search.count):
            best = number if scene.distances[number] < scene.distances[best] else best
        other, scene.distances[best] = sites[search.found[best]], 1e30
        length = _put_atom(x[at:], chart, other)
        if other.depth == 1:
            x[at + 6] = max(min(8 * (length - usual_length(sites[scene.a], other, 1)), 3.0), -3.0)
        at += 7


@helper
def _put_atom(x: np.ndarray, chart: Record, site: Record) -> float:
    """Six inputs. Gives the distance from the chart's origin."""
    point = local(chart, vector(site.place))
    length = math.sqrt(dot(point, point))
    x[0], x[1], x[2] = plus((0.0, 0.0, 0.0), point, 1.5 / max(length, 1e-9))
    x[3], x[4], x[5] = min(length, 6.0) - 2, site.element == HYDROGEN, site.element in (7, 8)
    return length
