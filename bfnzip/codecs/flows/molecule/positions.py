"""The walk that places the atoms: heavy atoms breadth first, then hydrogens, each from those before it."""

import numpy as np

from bfnzip.codecs.flows.molecule import anchors, mixture, network
from bfnzip.codecs.flows.molecule.channel import WIDTH, code_symbol
from bfnzip.codecs.flows.molecule.chart import (
    DISTANCE,
    FARTHEST,
    cell_of,
    cells_along,
    centre,
    lattice_point,
    list_members,
    spherical,
)
from bfnzip.codecs.flows.molecule.chooser import MAGNITUDE, MODE, code_header, code_integer
from bfnzip.codecs.flows.molecule.lattice import POWERS, code_grain, code_noise, from_grid, to_grid
from bfnzip.codecs.flows.molecule.network import COMPONENTS, HINTS, INPUTS
from bfnzip.codecs.flows.molecule.scene import describe, survey
from bfnzip.codecs.flows.molecule.tables import (
    FARTHEST_PLACE,
    HYDROGEN,
    NONE,
    PLACED,
    QUEUED,
    ROOT,
    WAITING,
)
from bfnzip.codecs.kernels import Record, hashed, helper, i64, lean_kernel, log, record

MODELLED, COPIED, SPELLED = range(3)  # how an atom's position is coded
FINEST = 1e-6  # angstrom; digits below are taken for noise
# What the network saw of one atom and had to predict. A lesson's steps are zero if the atom was not modelled.
LESSON = record(
    inputs=("f4", INPUTS),
    hints=("f4", (3, HINTS)),
    errors=("f4", (3, COMPONENTS)),  # of the anchors
    log_units=("f4", (3, COMPONENTS)),
    present=("f4", (3, COMPONENTS)),
    steps=("f4", 3),
)


@lean_kernel
def code_positions(
    channel: Record,
    chooser: Record,
    search: Record,
    scene: Record,
    chart: Record,
    grain: Record,
    weights: Record,
    blend: Record,
    frames: np.ndarray,
    sites: np.ndarray,
    slots: np.ndarray,
    lessons: np.ndarray,
) -> bool:
    """False if the archive is damaged. Given room for `lessons`, a writer fills it and runs no network."""
    mode, home = MODELLED, NONE
    for frame in frames:
        if not code_grain(channel, chooser, grain, frame, sites):
            return False
        _colour(frame, sites)
        _queue(frame, sites)
        scale, chart.flat = float(POWERS[frame.decimals]), grain.flat
        for rank in range(frame.start, frame.start + frame.atoms):
            index = i64(sites[rank].queued)
            site = sites[index]
            step, noise = POWERS[grain.zeros[int(site.element == HYDROGEN)]], 0
            while (step << noise + 1) / scale < FINEST:
                noise += 1
            chart.unit, chart.shift = (step << noise) / scale, ((step << noise) - step) / (2 * scale)
            survey(scene, chart, search, sites, index, home)
            anchors.gather(scene, chart, sites, slots, index)
            chart.side = chart.unit * _cell_size(scene, chart)
            position, source, member = site.position, _source(scene, sites, slots, index), 0
            point = (to_grid(position[0], step), to_grid(position[1], step), to_grid(position[2], step))
            if channel.writing:
                member = _locate(chart, point[0] >> noise, point[1] >> noise, point[2] >> noise)
            number = min(index - frame.start, 3)
            truth = _best_mode(chart, sites, index, source, number, member)
            site.mode = mode = _code_mode(channel, chooser, scene, sites, index, source, truth, number, mode)
            if mode == MODELLED:
                describe(scene, chart, search, sites, index, frame)
                member = _code_member(
                    channel, scene, chart, weights, blend, sites, slots, index, member, lessons
                )
            if mode > SPELLED or (member, source, 0)[mode] == NONE:
                return False
            for axis in range(3):
                value = 0
                if mode == MODELLED and axis != chart.flat:
                    low = chart.members[member, axis] << noise
                    value = code_noise(channel, chooser, grain, low, noise, point[axis])
                elif mode == SPELLED and axis != chart.flat:
                    value = code_integer(channel, chooser, MAGNITUDE, point[axis], number + 4 * axis, step)
                value = from_grid(value, step, grain.origin, frame.decimals)
                position[axis] = sites[source].position[axis] if mode == COPIED else value
                site.place[axis] = max(min(position[axis] / scale, FARTHEST_PLACE), -FARTHEST_PLACE)
            if mode == MODELLED:
                anchors.remember(scene, chart, sites, slots, index)
            site.state = PLACED
        home = sites[frame.start].queued
    return True


@helper
def _colour(frame: Record, sites: np.ndarray) -> None:
    """Weisfeiler and Leman's refinement. Marks count where they are names, as in a PDB file."""
    for depth in range(4):
        for index in range(frame.start, frame.start + frame.atoms):
            site = sites[index]
            colour = site.element + 256 * (site.degree + 8 * (site.hydrogens + 8 * site.valence))
            colour += i64(site.mark * frame.perceived) << 32
            for slot in range(site.degree if depth else 0):
                colour += hashed(sites[site.neighbours[slot]].colours[depth - 1], i64(site.orders[slot]))
            site.colours[depth] = hashed(colour, depth)


@helper
def _queue(frame: Record, sites: np.ndarray) -> None:
    tail, last_root = frame.start, NONE
    for number in range(2 * frame.atoms):  # hydrogens are roots only where nothing else reaches them
        root = frame.start + number % frame.atoms
        if sites[root].state != WAITING or (number < frame.atoms and sites[root].element == HYDROGEN):
            continue
        sites[root].state, sites[root].parent, sites[tail].queued = ROOT, last_root, root
        first, tail, last_root = tail, tail + 1, root
        for hydrogens in range(2):
            head = first
            while head < tail:
                parent, head = sites[head].queued, head + 1
                for slot in range(sites[parent].degree):
                    index = sites[parent].neighbours[slot]
                    if sites[index].state == WAITING and (hydrogens or sites[index].element != HYDROGEN):
                        sites[index].state, sites[index].parent, sites[tail].queued = QUEUED, parent, index
                        tail += 1


@helper
def _cell_size(scene: Record, chart: Record) -> int:
    """Small cells are often empty, which wastes their chance, and large ones blur a sharp guess."""
    sharp = log(chart.unit)
    for k in range(anchors.ANCHORS):
        if scene.present[DISTANCE, k] and scene.log_units[DISTANCE, k] < sharp:
            return 1
    return 2


@helper
def _source(scene: Record, sites: np.ndarray, slots: np.ndarray, index: int) -> int:
    """The atom that this one may be a copy of: frozen in a simulation, or in the shared core of a series."""
    if sites[index].earlier != NONE:
        return i64(sites[index].earlier)
    for level in (1, 2):
        if scene.present[DISTANCE, 2 * level]:
            return i64(slots[scene.slots[level]].atom)
    return NONE


@helper
def _same(sites: np.ndarray, a: int, b: int) -> bool:
    same = a != NONE and b != NONE
    for axis in range(3):
        same = same and sites[a].position[axis] == sites[b].position[axis]
    return same


@helper
def _best_mode(chart: Record, sites: np.ndarray, index: int, source: int, number: int, member: int) -> int:
    """Many programs put the first three atoms on the origin, an axis and a plane."""
    zeros = 0
    for axis in range(3):
        zeros += sites[index].position[axis] == 0 and axis != chart.flat
    if _same(sites, index, source):
        return COPIED
    return SPELLED if member == NONE or zeros > (1 if number > 2 else 0) else MODELLED


@helper
def _code_mode(
    channel: Record,
    chooser: Record,
    scene: Record,
    sites: np.ndarray,
    index: int,
    source: int,
    truth: int,
    number: int,
    last: int,
) -> int:
    """A copy is likely where the parent is one, or the source was."""
    kinship, habit = 0, SPELLED + 1
    if source != NONE:
        kinship = 1 + _same(sites, scene.a, i64(sites[source].parent)) + 2 * (sites[index].earlier != NONE)
        habit = sites[source].mode
    return code_header(channel, chooser, MODE, truth, number, kinship, last + 4 * habit)


@helper
def _locate(chart: Record, x: int, y: int, z: int) -> int:
    """Sets the chart's cell to that of a lattice point. Gives its rank there, or NONE if out of reach."""
    values = spherical(chart, lattice_point(chart, x, y, z))
    if not values[DISTANCE] < FARTHEST:
        return NONE
    for coordinate in range(3):
        count = cells_along(chart, coordinate)
        chart.cell[coordinate] = cell_of(chart, coordinate, values[coordinate])
        if chart.cell[coordinate] >= count:
            return NONE
    chart.count = list_members(chart)
    for member in range(chart.count):
        if (chart.members[member, 0], chart.members[member, 1], chart.members[member, 2]) == (x, y, z):
            return member
    return NONE


@helper
def _code_member(
    channel: Record,
    scene: Record,
    chart: Record,
    weights: Record,
    blend: Record,
    sites: np.ndarray,
    slots: np.ndarray,
    index: int,
    member: int,
    lessons: np.ndarray,
) -> int:
    """The cell, a coordinate at a time, and then the rank in it."""
    if not len(lessons):
        network.run_trunk(weights, scene.inputs)
    for coordinate in range(3):
        count = cells_along(chart, coordinate)
        if count == 1:
            chart.cell[coordinate] = 0
            continue
        anchors.hint(scene, chart, sites, slots, index, coordinate)
        if len(lessons):
            _write_down(lessons[index], scene, chart, coordinate)
            continue
        network.run_head(weights, coordinate, scene.hints[coordinate])
        mixture.shape(blend, weights.outputs, scene, coordinate, chart.steps[coordinate])
        chart.cell[coordinate] = mixture.code_cell(channel, blend, count, chart.cell[coordinate])
        mixture.gradient(blend, chart.cell[coordinate], weights.outputs)
        network.learn(weights, coordinate)
    count = chart.count if channel.writing else list_members(chart)
    if count > 1:
        for symbol in range(WIDTH):
            channel.tables[channel.row, symbol] = symbol < count
        member = code_symbol(channel, member)
    return member if member < count else NONE


@helper
def _write_down(lesson: Record, scene: Record, chart: Record, coordinate: int) -> None:
    for i in range(INPUTS):
        lesson.inputs[i] = scene.inputs[i]
    for i in range(HINTS):
        lesson.hints[coordinate, i] = scene.hints[coordinate, i]
    for k in range(COMPONENTS):
        lesson.errors[coordinate, k] = anchors.error_of(scene, coordinate, k, centre(chart, coordinate))
        lesson.log_units[coordinate, k] = scene.log_units[coordinate, k]
        lesson.present[coordinate, k] = scene.present[coordinate, k]
    lesson.steps[coordinate] = chart.steps[coordinate]
