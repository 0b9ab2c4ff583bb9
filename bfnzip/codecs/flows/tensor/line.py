"""The number line on which predictions are made: where each key lies, and which key lies after a point.

Integers lie at their keys. Floats lie at their values, scaled by a power of two to below 2^61.
"""

from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.tensor.keys import WIDEST, Column
from bfnzip.codecs.kernels import inline

INTEGERS = -1


class Line(NamedTuple):
    top: int
    origin: int
    shift: int  # from a magnitude to the bits of a float64, or INTEGERS
    bias: int
    finest: float  # the least distance between two keys
    normal: float  # below this they all have that distance


def line_of(column: Column) -> Line:
    if column.mantissa is None:
        return Line(column.top, 0, INTEGERS, 0, 1.0, 0.0)
    exponent = 61 - column.binades  # of the smallest normal number
    finest, bias = float(np.ldexp(1.0, exponent - column.mantissa)), 1022 + exponent << column.mantissa
    return Line(column.top, column.origin, 52 - column.mantissa, bias, finest, float(np.ldexp(1.0, exponent)))


@inline
def value_of(line: Line, key: int) -> float:
    if line.shift == INTEGERS:
        return float(key)
    signed = key + line.origin
    magnitude = signed ^ signed >> 63
    value = magnitude * line.finest
    if value >= line.normal:
        value = np.int64(magnitude + line.bias << line.shift).view(np.float64)
    return -value if signed < 0 else value


@inline
def key_after(line: Line, value: float) -> int:
    """From 0 to top + 1. It never falls as `value` rises, which is all that exact decoding needs."""
    value = min(max(value, -WIDEST), WIDEST)
    if line.shift == INTEGERS:
        key = int(np.floor(value)) + 1
    else:
        if abs(value) < line.normal:
            magnitude = int(abs(value) / line.finest)
        else:
            magnitude = int(np.float64(abs(value)).view(np.int64) >> line.shift) - line.bias
        key = (magnitude + 1 if value >= 0 else ~magnitude) - line.origin
    return min(max(key, 0), line.top + 1)
