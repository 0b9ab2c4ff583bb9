"""What the network sees of a pixel's surroundings. Coding and training both take their features from here."""

from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.image import fits, matches, wavefront
from bfnzip.codecs.flows.image.design import GRAY, GREEN, OTHERS, ROLES, Design
from bfnzip.codecs.flows.image.wavefront import (
    FIRST_CANDIDATE,
    HISTORY,
    PREDICTION,
    SCALE,
    SPAN,
    TIME,
    TOP_ROW,
    VALUE,
    Wavefront,
)
from bfnzip.codecs.kernels import aligned, f32, inline, log, subroutine
from bfnzip.codecs.simd import (
    LANES,
    Vector,
    absolute,
    clamp,
    floor,
    if_equal,
    if_less,
    load,
    splat,
    sqrt,
    store,
)

SCALE_FLOOR = 0.25
SCALE_NEIGHBOURS = 10
LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
OTHER_PLANES = np.array([OTHERS[role] for role in ROLES])


class Context(NamedTuple):
    front: Wavefront
    fits: fits.Fits
    matches: matches.Matches
    value_taps: np.ndarray
    error_taps: np.ndarray
    scales: np.ndarray  # (plane, row): the last local size of errors
    centres: np.ndarray  # (source, lane) for one vector of rows: what its taps are measured from
    gains: np.ndarray  # likewise: the inverse of its scale
    bases: np.ndarray  # (1, lane): what the fits' target is measured from
    features: np.ndarray  # (feature, lane)


def new_context(design: Design, canvas: np.ndarray, top: int, match_table: np.ndarray) -> Context:
    front = wavefront.new_wavefront(canvas, top)
    span, scales = len(front.lanes), aligned(5, front.values.shape[2])
    scales += 1
    return Context(
        front,
        fits.new_fits(design, len(canvas)),
        matches.new_matches(design, front, match_table),
        design.value_taps(),
        design.error_taps(),
        scales,
        aligned(3, LANES),
        aligned(3, LANES),
        aligned(1, span),
        aligned(design.widths[0], span),
    )


@inline
def _at(history: np.ndarray, plane: int, time: int, row: int, back: int, up: int) -> Vector:
    return load(history, (plane, (time - back) & (HISTORY - 1), LANES + row - up))


@inline
def _tap(history: np.ndarray, taps: np.ndarray, tap: int, time: int, row: int) -> Vector:
    return _at(history, taps[tap, 1], time, row, taps[tap, 2], taps[tap, 3])


@inline
def _is_tint(plane: int) -> bool:
    """Red and blue are seen as their differences from green, which are smaller and smoother."""
    return GREEN < plane < GRAY


@inline
def _around(front: Wavefront, plane: int, time: int, row: int) -> Vector:
    """The mean of west and north, or what there is of them."""
    west, north = _at(front.values, plane, time, row, 1, 0), _at(front.values, plane, time, row, 2, 1)
    both = if_less(west, 0, north, if_less(north, 0, west, (west + north) * 0.5))
    return if_less(both, 0, f32(front.top) * f32(0.5), both)


@inline
def _centred(
    values: np.ndarray, centres: np.ndarray, taps: np.ndarray, tap: int, time: int, row: int
) -> Vector:
    value = _tap(values, taps, tap, time, row)
    centre = load(centres, (taps[tap, 0], 0))
    if _is_tint(taps[tap, 1]):
        centre += _at(values, GREEN, time, row, taps[tap, 2], taps[tap, 3])
    return if_less(value, 0, 0, value - centre)


@inline
def _squash(x: Vector) -> Vector:
    return x / (2 + absolute(x) * 0.25)


@subroutine
def observe(context: Context, time: int, role: int, first: bool) -> None:
    """Fills in a plane's features, predictions, scales and candidates. `first` starts a wavefront."""
    front = context.front
    if first:
        wavefront.enter(front, time)
        matches.enter(context.matches, front)
    matches.propose(context.matches, front, role)
    for lane in range(0, front.now[SPAN], LANES):
        feature = _predict(context, role, lane)
        feature = _neighbours(context, role, lane, feature)
        _candidates(context, role, lane, feature)


@subroutine
def _predict(context: Context, role: int, lane: int) -> int:
    """The scale and the prediction, with the features that sum the surroundings up. Gives their number."""
    front, features, centres = context.front, context.features, context.centres
    time, row, top = front.now[TIME], front.now[TOP_ROW] + lane, f32(front.top)
    near = wide = splat(0)
    for n in range(1, SCALE_NEIGHBOURS + 1):
        wide += absolute(
            _at(front.errors, role, time, row, context.matches.places[n, 0], context.matches.places[n, 1])
        )
        if n == 2:
            near = wide
    scale = near * 0.1 + wide * 0.06 + load(context.scales, (role, row)) * 0.2 + SCALE_FLOOR * 0.8
    store(context.scales, (role, row), scale)
    store(front.facts, (SCALE, lane), scale)

    green, green_around = _at(front.values, GREEN, time, row, 0, 0), _around(front, GREEN, time, row)
    for source in range(3):
        plane = OTHER_PLANES[role, source - 1] if source else role
        store(centres, (source, 0), _around(front, plane, time, row) - green_around * f32(_is_tint(plane)))
        store(context.gains, (source, 0), 1 / load(context.scales, (plane, row)))
    origin = green * f32(_is_tint(role))
    base, samples = origin + load(centres, (0, 0)), context.fits.samples[role, row // LANES]
    store(context.bases, (0, lane), base)
    fits.take_in(context.fits, role, row // LANES, lane == 0)
    for tap in range(len(samples) - 1):
        store(samples, (tap, 0), _centred(front.values, centres, context.fits.taps[role], tap, time, row))
    prediction, feature = base, 0
    for fit in range(len(context.fits.orders)):
        whole, two_thirds, third, leverage = fits.solve(context.fits, fit, samples)
        if fit == 0:
            prediction = clamp(base + whole, 0, top)
        for guess in (whole, two_thirds, third):
            store(features, (feature, lane), _squash(clamp(base + guess - prediction, -top, top) * 2 / scale))
            feature += 1
        store(features, (feature, lane), log(clamp(leverage / (scale * scale), 1e-2, 1e2)) * 0.5)
        feature += 1
    store(front.facts, (PREDICTION, lane), prediction)
    store(centres, (0, 0), prediction - origin)

    for source in range(1, 3):
        plane = OTHER_PLANES[role, source - 1]
        known = _at(front.values, plane, time, row, 0, 0)
        centre = if_less(known, 0, load(centres, (source, 0)), known - green * f32(_is_tint(plane)))
        store(centres, (source, 0), centre)
        hue = centre if _is_tint(plane) else centre - prediction
        store(features, (feature, lane), hue * (f32(4 * (role != GRAY)) / top))
        store(
            features, (feature + 1, lane), log(load(context.scales, (plane, row)) / scale) * f32(role != GRAY)
        )
        feature += 2
    y = load(LANE_NUMBERS, (0,)) + row
    x = time - 2 * y
    for summary in (
        splat(1),
        clamp(log(scale), -2, 3.5) * 0.7,
        (near * 0.5 + SCALE_FLOOR) / scale - 1,
        prediction * (f32(3) / top) - 1.5,
        clamp(3 - prediction / scale, 0, 3) - clamp(3 - (top - prediction) / scale, 0, 3),
        if_less(scale, 1, prediction - floor(prediction + 0.5), 0) * 2,
        if_less(_at(front.values, role, time, row, 1, 0), 0, 2, 0),
        if_less(_at(front.values, role, time, row, 2, 1), 0, 2, 0),
        if_equal(_at(front.values, GRAY, time, row, 0, 0), 0, 2, 0),  # a transparent pixel
        splat(4) / sqrt(top),
        # Images that were once JPEG files or sensor mosaics have a grid, which is learned while coding.
        if_equal(floor(x * 0.125) * 8, x, 1, 0) + (x - floor(x * 0.5) * 2 - 0.5),
        if_equal(floor(y * 0.125) * 8, y, 1, 0) + (y - floor(y * 0.5) * 2 - 0.5),
    ):
        store(features, (feature, lane), summary)
        feature += 1
    return feature


@subroutine
def _neighbours(context: Context, role: int, lane: int, feature: int) -> int:
    front, value_taps, error_taps = context.front, context.value_taps[role], context.error_taps[role]
    time, row = front.now[TIME], front.now[TOP_ROW] + lane
    for tap in range(len(value_taps)):
        value = _centred(front.values, context.centres, value_taps, tap, time, row)
        gain = load(context.gains, (value_taps[tap, 0] * (value_taps[tap, 1] == GREEN), 0))
        store(context.features, (feature + tap, lane), _squash(value * gain))
    feature += len(value_taps)
    for tap in range(len(error_taps)):
        error = _tap(front.errors, error_taps, tap, time, row) * load(context.gains, (error_taps[tap, 0], 0))
        store(context.features, (feature + tap, lane), _squash(error * 2))
    return feature + len(error_taps)


@subroutine
def _candidates(context: Context, role: int, lane: int, feature: int) -> None:
    """For each candidate: where it lies, how it has fared, and how many others agree with it."""
    front, runs, count = context.front, context.matches.runs, 2 + len(context.matches.orders)
    time, row = front.now[TIME], front.now[TOP_ROW] + lane
    for which in range(2):
        # West repeats if north repeats north-west, and the reverse, above all if earlier planes repeated.
        value = _at(front.values, role, time, row, 1 + which, which)
        across = _at(front.values, role, time, row, 2 - which, 1 - which)
        run = if_equal(across, _at(front.values, role, time, row, 3, 1), 4, 1)
        for source in range(2):
            plane = OTHER_PLANES[role, source]
            known = _at(front.values, plane, time, row, 0, 0)
            repeated = if_equal(known, _at(front.values, plane, time, row, 1 + which, which), run * 1.8, 0)
            run = if_less(known, 0, run, repeated)
        store(front.facts, (FIRST_CANDIDATE + which, lane), value)
        store(runs, (which, lane), run)
    prediction, scale = load(front.facts, (PREDICTION, lane)), load(front.facts, (SCALE, lane))
    for which in range(count):
        value, agreeing = load(front.facts, (FIRST_CANDIDATE + which, lane)), splat(-1)
        for other in range(count):
            agreeing += if_equal(value, load(front.facts, (FIRST_CANDIDATE + other, lane)), 1, 0)
        store(
            context.features,
            (feature, lane),
            if_less(value, 0, 0, _squash(absolute(value - prediction) / scale)),
        )
        store(context.features, (feature + 1, lane), sqrt(load(runs, (which, lane))) * 0.6)
        store(context.features, (feature + 2, lane), if_less(value, 0, 0, agreeing * 0.4))
        feature += 3


@subroutine
def record(context: Context, role: int) -> None:
    """Takes in the plane's true values."""
    front = context.front
    wavefront.record(front, role)
    matches.record(context.matches, front)
    for lane in range(0, front.now[SPAN], LANES):
        samples = context.fits.samples[role, (front.now[TOP_ROW] + lane) // LANES]
        value = load(front.facts, (VALUE, lane))
        error = absolute(value - load(front.facts, (PREDICTION, lane)))
        # Weighting by the inverse variance keeps a few edges from deciding the fit.
        weight = if_less(value, 0, 0, 1 / (load(front.facts, (SCALE, lane)) + error * 0.3))
        store(samples, (len(samples) - 1, 0), value - load(context.bases, (0, lane)))
        for i in range(len(samples)):
            store(samples, (i, 0), load(samples, (i, 0)) * weight)
