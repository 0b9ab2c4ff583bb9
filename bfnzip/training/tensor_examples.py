"""Made-up arrays of many kinds, which teach the tensor network what its features mean in general."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

Sides = tuple[int, ...]


def made_up(number: int, pictures: Sequence[np.ndarray]) -> np.ndarray:
    """The `number`th array. Some start from a part of one of the gray `pictures`."""
    rng = np.random.default_rng(number)
    axes, count = rng.choice([1, 1, 2, 2, 3]), int(_between(rng, 60, 4000) if number % 6 == 0 else 25_000)
    shares = rng.dirichlet([12] * axes)
    sides = tuple(max(round(count**share), 3) for share in shares)
    if axes == 2 and rng.random() < 0.5:
        values = _picture(rng, sides, pictures)
    else:
        sources: list[Callable[[Generator, Sides], np.ndarray]] = [_field, _field, _field, _noise, _steps]
        sources += [_tones, _tones, _steps] if axes == 1 else [_field]
        values = sources[rng.integers(len(sources))](rng, sides)
    for change, chance in (_skew, 0.2), (_clip, 0.15), (_outliers, 0.15), (_hold, 0.15), (_repeat, 0.1):
        values = change(rng, values) if rng.random() < chance else values
    return _stored(rng, values)


def _between(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _filtered(white: np.ndarray, gain: Callable[[list[np.ndarray]], np.ndarray]) -> np.ndarray:
    """With a deviation of 1. `gain` takes the frequencies along each axis."""
    frequencies = np.meshgrid(
        *(abs(np.fft.fftfreq(side)) for side in white.shape), indexing="ij", sparse=True
    )
    values = np.fft.ifftn(np.fft.fftn(white) * gain(list(frequencies))).real
    return (values - values.mean()) / (values.std() + 1e-30)


def _smooth(rng: Generator, white: np.ndarray, steepness: float, knee: float) -> np.ndarray:
    stretches = [_between(rng, 0.5, 2) for _ in white.shape]
    return _filtered(
        white,
        lambda along: (
            (knee**2 + sum((f * s) ** 2 for f, s in zip(along, stretches, strict=True))) ** -steepness
        ),
    )


def _envelope(rng: Generator, sides: Sides) -> np.ndarray:
    smooth = _smooth(rng, rng.normal(size=sides), rng.uniform(0.6, 1.5), _between(rng, 5e-4, 0.03))
    return np.exp(rng.choice([0, 0, 0.3, 0.6, 1, 1.5]) * smooth)


def _noise(rng: Generator, sides: Sides) -> np.ndarray:
    match rng.integers(8):
        case 0:
            white = rng.laplace(size=sides)
        case 1:
            white = rng.standard_t(_between(rng, 2.5, 10), sides)
        case 2:
            white = rng.uniform(-2, 2, sides) if rng.random() < 0.5 else rng.exponential(size=sides)
        case _:
            white = rng.normal(size=sides)
    if len(sides) > 1 and rng.random() < 0.3:  # as in a matrix of weights
        for shape in ((*sides[:-1], 1), sides[-1:]):
            white = white * np.exp(rng.normal(0, rng.uniform(0, 0.5), shape))
        return white
    return white * _envelope(rng, sides)


def _field(rng: Generator, sides: Sides) -> np.ndarray:
    values = _smooth(rng, _noise(rng, sides), rng.uniform(0.3, 1.4), _between(rng, 1e-3, 0.1))
    if len(sides) > 1 and rng.random() < 0.3:  # a pattern that lasts along the first axis
        values = values + _between(rng, 1, 20) * _field(rng, sides[1:])
    return values + rng.choice([0, _between(rng, 1e-3, 0.3)]) * rng.normal(size=sides)


def _tones(rng: Generator, sides: Sides) -> np.ndarray:
    """Resonances that come and go, driven by noise and perhaps by pulses, as sound is."""
    values = _between(rng, 1e-4, 0.03) * rng.normal(size=sides)
    for _ in range(rng.integers(1, 5)):
        drive = rng.normal(size=sides)
        if rng.random() < 0.5:
            phase = (np.exp(0.1 * _smooth(rng, drive, 1, 1e-3)) / rng.uniform(30, 200)).cumsum()
            drive = drive + _between(rng, 3, 40) * np.diff(np.floor(phase), prepend=0)
        peaks = [(rng.uniform(0, 0.45), _between(rng, 0.002, 0.05)) for _ in range(rng.integers(1, 5))]
        response = np.ones(sides, complex)
        for centre, width in peaks:
            delay = np.exp(-2j * np.pi * np.fft.fftfreq(sides[0]) - 2 * np.pi * width)
            response /= 1 - 2 * math.cos(2 * math.pi * centre) * delay + delay**2
        sound = np.fft.ifft(np.fft.fft(drive) * response).real * _envelope(rng, sides)
        values += sound / sound.std()
    return values


def _steps(rng: Generator, sides: Sides) -> np.ndarray:
    """A running total, as of times or prices."""
    steps = _noise(rng, sides)
    steps = abs(steps) ** rng.uniform(1, 2) if rng.random() < 0.6 else steps
    return (steps * (rng.random(sides) < rng.choice([1, 1, 0.7, 0.3]))).cumsum(0)


def _picture(rng: Generator, sides: Sides, pictures: Sequence[np.ndarray]) -> np.ndarray:
    picture, pool = pictures[int(rng.integers(len(pictures)))].astype(float), int(rng.integers(1, 4))
    height, width = (min(side, most // pool) for side, most in zip(sides, picture.shape, strict=True))
    top, left = (
        rng.integers(most - side * pool + 1)
        for side, most in zip((height, width), picture.shape, strict=True)
    )
    part = picture[top : top + height * pool, left : left + width * pool]
    return part.reshape(height, pool, width, pool).mean((1, 3))


def _skew(rng: Generator, values: np.ndarray) -> np.ndarray:
    standard = ((values - values.mean()) / (values.std() + 1e-30)).clip(-8, 8)
    if rng.random() < 0.5:
        return np.exp(rng.uniform(0.3, 1.5) * standard)
    return rng.poisson(_between(rng, 0.3, 300) * np.exp(0.7 * standard)).astype(float)


def _clip(rng: Generator, values: np.ndarray) -> np.ndarray:
    return rng.choice([-1, 1]) * np.maximum(values, np.quantile(values, rng.uniform(0.02, 0.6)))


def _outliers(rng: Generator, values: np.ndarray) -> np.ndarray:
    sizes = np.diff(values).std() * _between(rng, 5, 500) * rng.laplace(size=values.shape)
    return values + sizes * (rng.random(values.shape) < _between(rng, 1e-4, 0.02))


def _hold(rng: Generator, values: np.ndarray) -> np.ndarray:
    """Values that stay for a while, as after resampling to the nearest."""
    for axis, side in enumerate(values.shape):
        rate = rng.uniform(0.3, 1)
        moves = np.full(side, rate) if rng.random() < 0.5 else rng.random(side) < rate
        held = values.take(moves.cumsum().astype(int).clip(max=side - 1), axis)
        values = np.where(_envelope(rng, values.shape) > rate, held, values) if rng.random() < 0.3 else held
    return values


def _repeat(rng: Generator, values: np.ndarray) -> np.ndarray:
    flat, longest = values.flatten(), int(_between(rng, 4, 400))
    for start in np.sort(rng.integers(1, len(flat), int(len(flat) / longest * rng.uniform(0.1, 2)))):
        source, size = rng.integers(start), min(rng.integers(longest) + 1, len(flat) - start)
        flat[start : start + size] = flat[source : source + size]
    return flat.reshape(values.shape)


def _stored(rng: Generator, values: np.ndarray) -> np.ndarray:
    """As floats, or as integers whose steps are from under one to some thousands."""
    if np.array_equal(values, values.round()):
        return values.astype(np.int64)
    if rng.random() < 0.25:
        values = values / (values.std() + 1e-30) + rng.choice([0, 0, 30])
        return values.clip(-6e4, 6e4).astype(["f2", "f4", "f4", "f8"][rng.integers(4)])
    step = np.abs(np.diff(values)).mean() + 1e-9
    return (values / step * _between(rng, 0.3, rng.choice([30, 30, 3000]))).round().astype(np.int64)
