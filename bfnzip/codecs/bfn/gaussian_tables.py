"""The coder's tables for continuous and discretised outputs: `bins.py` in exact arithmetic."""

from typing import Any

import numpy as np

from bfnzip.codecs import simd
from bfnzip.codecs.bfn.bins import NEAR, ROUNDING, WIDE
from bfnzip.codecs.bfn.lattice import ESCAPE_MASS
from bfnzip.codecs.kernels import exp, f32, inline, kernel

FAR = 2.0**30
COUNTING = np.arange(simd.LANES, dtype=np.float32)[None]


@inline
def _bell(z: Any) -> Any:
    return exp(simd.clamp(z * z * -0.5, -25, 0))


@inline
def _cdf(z: Any) -> Any:
    """To 1e-7, by Abramowitz and Stegun's formula 26.2.17."""
    t = f32(1) / (f32(1) + f32(0.2316419) * simd.absolute(z))
    series = f32(0.71070687) + t * (f32(-0.72657601) + t * f32(0.53070271))
    tail = _bell(z) * t * (f32(0.12741480) + t * (f32(-0.14224837) + t * series))
    return simd.if_less(z, 0, tail, f32(1) - tail)


@inline
def _mass(k: Any, mean: Any, sharpness: Any, top: Any) -> Any:
    upper = simd.if_less(k, top, _cdf((k + 0.5 - mean) * sharpness), 1)
    lower = simd.if_less(0, k, _cdf((k - 0.5 - mean) * sharpness), 0)
    return simd.if_less(k, 0, 0, simd.if_less(top, k, 0, upper - lower))


@inline
def _blurred(y: Any, mean: Any, variance: Any, noise: Any, top: Any) -> Any:
    variance = variance + min(variance, f32(ROUNDING))
    total, sharpness = variance + noise * noise, f32(1) / simd.sqrt(variance)
    ends = _cdf(-mean * sharpness) * _bell(y * (f32(1) / noise))
    ends = ends + _cdf((mean - top) * sharpness) * _bell((y - top) * (f32(1) / noise))
    likeliest, keenness = mean + (y - mean) * (variance / total), simd.sqrt(total) * sharpness / noise
    between = _cdf((top - likeliest) * keenness) - _cdf((0 - likeliest) * keenness)
    return ends + _bell((y - mean) * (f32(1) / simd.sqrt(total))) * between * (noise / simd.sqrt(total))


@kernel
def receivers(
    zeros: np.ndarray,
    unit: float,
    means: np.ndarray,
    variances: np.ndarray,
    noise: float,
    bins: int,
    width: int,
    sums_narrow: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Origins and tables for lattice points j, which stand for messages y = (j - zero) * unit.

    With `bins`, lengths are in bins and the output is discretised. `width` is a multiple of 16.
    """
    origins, tables = np.empty(len(means), np.int32), np.empty((len(means), width), np.float32)
    top, blur = f32(bins - 1), f32(noise)
    for i in range(len(means)):
        mean, variance = simd.clamp(means[i], -FAR, FAR), simd.clamp(variances[i], 1e-12, 1e12)
        middle = zeros[i] + (simd.clamp(mean, 0, top) if bins else mean) / unit
        origins[i] = min(max(np.floor(middle - width / 2 + 1.5), -FAR), FAR)
        for j in range(0, width, simd.LANES):
            y = simd.load(COUNTING, (0, 0)) * unit + (origins[i] + j - zeros[i]) * unit
            if not bins:
                sharpness = f32(1) / simd.sqrt(variance + blur * blur)
                density = _bell((y - mean) * sharpness) * (blur * sharpness)
            elif noise >= WIDE and not (sums_narrow and variance < WIDE * WIDE):
                density = _blurred(y, mean, variance, blur, top)
            else:
                around = y if noise < WIDE else simd.splat(mean)
                density, nearest = simd.splat(0), simd.clamp(simd.floor(around + 0.5), 0, top)
                for offset in range(-NEAR, NEAR + 1):
                    k = nearest + offset
                    density = density + _mass(k, mean, f32(1) / simd.sqrt(variance), top) * _bell(
                        (y - k) / blur
                    )
            simd.store(tables, (i, j), simd.clamp(density, 1e-12, 2))
        tables[i, width - 1] = ESCAPE_MASS * noise / unit
    return origins, tables


@kernel
def outputs(means: np.ndarray, variances: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Origins and tables for the bins themselves."""
    origins, tables = np.empty(len(means), np.int32), np.empty((len(means), simd.LANES), np.float32)
    for i in range(len(means)):
        mean, variance = simd.clamp(means[i], -FAR, FAR), simd.clamp(variances[i], 1e-12, 1e12)
        origins[i] = simd.clamp(simd.floor(mean - f32(6.5)), 0, max(bins - simd.LANES + 1, 0))
        masses = _mass(
            simd.load(COUNTING, (0, 0)) + origins[i], mean, f32(1) / simd.sqrt(variance), f32(bins - 1)
        )
        masses = simd.if_less(simd.load(COUNTING, (0, 0)), simd.LANES - 1, simd.clamp(masses, 1e-12, 1), 0)
        simd.store(tables, (i, 0), masses)
        tables[i, simd.LANES - 1] = simd.clamp(f32(1) - simd.total(masses), 1e-12, 1)
    return origins, tables
