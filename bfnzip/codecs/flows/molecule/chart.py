"""Spherical coordinates around an atom, and the way from them back to the file's own lattice.

Space is cut into cells of nearly equal volume: shells of distance, bands of polar angle and sectors of
torsion. A point is coded as its cell and then as its rank among the few lattice points in that cell.
"""

import math

import numpy as np

from bfnzip.codecs.kernels import Record, helper, record

Vector = tuple[float, float, float]
DISTANCE, ANGLE, TORSION = range(3)
FARTHEST = 64.0  # angstrom
SPAN = 2  # lattice points each way from a cell's centre that may lie in it
CHART = record(
    origin=("f8", 3),
    axes=("f8", (3, 3)),  # the last is the pole
    flat="i8",  # the axis along which every coordinate of the frame is zero, or NONE
    unit="f8",  # the lattice's step
    shift="f8",  # where its point 0 lies on each axis that is not flat
    side="f8",  # of a cell
    cell=("i8", 3),
    steps=("f8", 3),  # the cell's extent in each coordinate
    members=("i8", (64, 3)),
    count="i8",
)


@helper
def vector(array: np.ndarray) -> Vector:
    return array[0], array[1], array[2]


@helper
def plus(a: Vector, b: Vector, factor: float) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@helper
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def between(a: Record, b: Record) -> Vector:
    return plus(vector(b.place), vector(a.place), -1.0)


@helper
def direction(a: Vector) -> Vector:
    """Of length one, or zero."""
    return plus((0.0, 0.0, 0.0), a, 1 / max(math.sqrt(dot(a, a)), 1e-30))


@helper
def across(a: Vector, pole: Vector) -> Vector:
    return plus(a, pole, -dot(a, pole))


@helper
def wrapped(angle: float) -> float:
    return angle - 2 * math.pi * np.floor(angle / (2 * math.pi) + 0.5)


@helper
def arctangent(y: float, x: float) -> float:
    """`atan2` to about 1e-11, the same on every machine. Halving the angle thrice makes the series short."""
    length, run = math.sqrt(x * x + y * y), abs(x)
    for _ in range(2):
        run += length
        length = math.sqrt(run * run + y * y)
    t = y / max(run + length, 1e-300)
    s = t * t
    angle = 8 * t * (1 - s * (1 / 3 - s * (1 / 5 - s * (1 / 7 - s * (1 / 9 - s * (1 / 11 - s / 13))))))
    return angle if x >= 0 else (math.pi if y >= 0 else -math.pi) - angle


@helper
def cosine_and_sine(angle: float) -> tuple[float, float]:
    """Of up to two pi either way."""
    x = angle / 16
    s = x * x
    sine = x * (1 - s * (1 / 6 - s * (1 / 120 - s * (1 / 5040 - s * (1 / 362880 - s / 39916800)))))
    cosine = math.sqrt(1 - sine * sine)
    for _ in range(4):
        cosine, sine = 1 - 2 * sine * sine, 2 * sine * cosine
    return cosine, sine


@helper
def orient(chart: Record, origin: Vector, pole: Vector, meridian: Vector) -> None:
    """`pole` has length one. Torsions count from `meridian`, or from an axis if that lies on the pole."""
    x = across(meridian, pole)
    if dot(x, x) < 1e-6:
        x = across((1.0, 0.0, 0.0) if abs(pole[0]) < 0.8 else (0.0, 1.0, 0.0), pole)
    x = direction(x)
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        chart.origin[i], chart.axes[0, i], chart.axes[2, i] = origin[i], x[i], pole[i]
        chart.axes[1, i] = pole[j] * x[k] - pole[k] * x[j]


@helper
def local(chart: Record, point: Vector) -> Vector:
    offset, axes = plus(point, vector(chart.origin), -1.0), chart.axes
    return dot(offset, vector(axes[0])), dot(offset, vector(axes[1])), dot(offset, vector(axes[2]))


@helper
def spherical(chart: Record, point: Vector) -> Vector:
    x, y, z = local(chart, point)
    return math.sqrt(x * x + y * y + z * z), arctangent(math.sqrt(x * x + y * y), z), arctangent(y, x)


@helper
def lattice_point(chart: Record, x: int, y: int, z: int) -> Vector:
    point = (x * chart.unit + chart.shift, y * chart.unit + chart.shift, z * chart.unit + chart.shift)
    return point[0] * (chart.flat != 0), point[1] * (chart.flat != 1), point[2] * (chart.flat != 2)


@helper
def cells_along(chart: Record, coordinate: int) -> int:
    """How many there are, given the cell's earlier coordinates. Sets their step."""
    extent, radius = FARTHEST, 1.0
    if coordinate != DISTANCE:
        extent, radius = math.pi * coordinate, centre(chart, DISTANCE)
    if coordinate == TORSION:
        radius *= cosine_and_sine(centre(chart, ANGLE))[1]
    count = 1 if coordinate == ANGLE and chart.flat >= 0 else int(extent * radius / chart.side) + 1
    chart.steps[coordinate] = extent / count
    return count


@helper
def centre(chart: Record, coordinate: int) -> float:
    return (chart.cell[coordinate] + 0.5) * chart.steps[coordinate]


@helper
def cell_of(chart: Record, coordinate: int, value: float) -> int:
    """Torsions go from zero to two pi here."""
    return int((value + 2 * math.pi if value < 0 else value) / chart.steps[coordinate])


@helper
def list_members(chart: Record) -> int:
    """The lattice points in the cell. The encoder checks that its own is among them."""
    distance, polar, around = centre(chart, DISTANCE), centre(chart, ANGLE), centre(chart, TORSION)
    (height, radius), (x, y) = cosine_and_sine(polar), cosine_and_sine(around)
    middle = plus(vector(chart.origin), vector(chart.axes[2]), distance * height)
    middle = plus(
        plus(middle, vector(chart.axes[0]), distance * radius * x),
        vector(chart.axes[1]),
        distance * radius * y,
    )
    near = plus(middle, (1.0, 1.0, 1.0), -chart.shift)
    i, j, k = round(near[0] / chart.unit), round(near[1] / chart.unit), round(near[2] / chart.unit)
    count, limit, width = 0, 0.78 * chart.side * chart.side, 2 * SPAN + 1
    for number in range(width * width * width):
        member = (
            i + number % width - SPAN,
            j + number // width % width - SPAN,
            k + number // (width * width) - SPAN,
        )
        point = lattice_point(chart, member[0], member[1], member[2])
        offset = plus(point, middle, -1.0)
        if dot(offset, offset) < limit and (chart.flat < 0 or member[chart.flat] == 0):
            values, inside = spherical(chart, point), count < len(chart.members)
            for coordinate in range(3):
                inside &= cell_of(chart, coordinate, values[coordinate]) == chart.cell[coordinate]
            if inside:
                chart.members[count, 0], chart.members[count, 1], chart.members[count, 2] = member
                count += 1
    return count
