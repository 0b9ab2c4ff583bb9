"""The values that a frame's coordinates can really take, which may be fewer than its decimals suggest."""

import numpy as np

from bfnzip.codecs.flows.molecule.channel import code_bits
from bfnzip.codecs.flows.molecule.chooser import DECIMALS, LATTICE, MISS, code_header, code_integer
from bfnzip.codecs.flows.molecule.tables import HYDROGEN, NONE
from bfnzip.codecs.kernels import Record, helper, record
from bfnzip.codecs.molecules import MAX_DECIMALS

POWERS = 10 ** np.arange(MAX_DECIMALS + 1)
EXACT_DECIMALS = 12  # up to here float64 arithmetic prints a float32 as printf does
# The values were plain decimals, shorter decimals kept as float32, or any float32.
DECIMAL, THROUGH_SINGLE, SINGLE = range(3)
GRAIN = record(
    decimals="i8",
    flat="i8",  # the axis along which every coordinate is zero, or NONE
    zeros=("i8", 2),  # unused last digits of heavy atoms and of hydrogens, which are often added later
    origin="i8",  # DECIMAL and so on
)


@helper
def _as_single(position: int, decimals: int) -> int:
    scale = float(POWERS[decimals])
    return round(max(min(np.float64(np.float32(position / scale)) * scale, 4e18), -4e18))


@helper
def to_grid(position: int, step: int) -> int:
    return position // step + (2 * (position % step) >= step)


@helper
def from_grid(point: int, step: int, origin: int, decimals: int) -> int:
    return _as_single(point * step, decimals) if origin == THROUGH_SINGLE else point * step


@helper
def _fits(frame: Record, sites: np.ndarray, light: int, zeros: int, origin: int) -> bool:
    step, decimals = POWERS[zeros], frame.decimals
    for index in range(frame.start, frame.start + frame.atoms):
        for axis in range(3 * ((sites[index].element == HYDROGEN) == light)):
            position = sites[index].position[axis]
            if origin == SINGLE:
                slack = (1 + (abs(position) >> 48)) * (decimals > EXACT_DECIMALS)
                if abs(_as_single(position, decimals) - position) > slack:
                    return False
            elif from_grid(to_grid(position, step), step, origin, decimals) != position:
                return False
    return True


@helper
def _unused(frame: Record, sites: np.ndarray, light: int, origin: int) -> int:
    """The most digits that can be dropped, or NONE if not even all of them give the positions back."""
    zeros = frame.decimals
    while zeros != NONE and not _fits(frame, sites, light, zeros, origin):
        zeros -= 1
    return zeros


@helper
def code_grain(channel: Record, chooser: Record, grain: Record, frame: Record, sites: np.ndarray) -> bool:
    """`grain` goes from the last frame's to this one's. False if the archive is damaged."""
    heavy = light = origin = flat = 0
    if channel.writing:
        for way in range(1 + (4 < frame.decimals <= EXACT_DECIMALS)):
            zeros = (_unused(frame, sites, 0, way), _unused(frame, sites, 1, way))
            if min(zeros) >= 0 and zeros[0] + zeros[1] > heavy + light:
                heavy, light, origin = zeros[0], zeros[1], way
        if frame.decimals > 7 and not min(heavy, light) and origin == DECIMAL:
            origin = SINGLE * (_fits(frame, sites, 0, 0, SINGLE) and _fits(frame, sites, 1, 0, SINGLE))
        for axis in range(3 * (frame.atoms > 2)):
            index = frame.start
            while index < frame.start + frame.atoms and not sites[index].position[axis]:
                index += 1
            flat = axis + 1 if index == frame.start + frame.atoms else flat
    decimals = code_header(channel, chooser, DECIMALS, frame.decimals, grain.decimals, 0, 0)
    heavy = code_header(channel, chooser, LATTICE, heavy, grain.zeros[0], decimals, 0)
    light = code_header(channel, chooser, LATTICE, light, grain.zeros[1] + 256, decimals + 256, heavy + 256)
    last, size = 4 * grain.origin + grain.flat + 512, min(frame.atoms, 12) + 512
    rest = code_header(channel, chooser, LATTICE, 4 * origin + flat, last, decimals + 512, size)
    frame.decimals = grain.decimals = decimals
    grain.zeros[0], grain.zeros[1], grain.origin, grain.flat = heavy, light, rest >> 2, (rest & 3) - 1
    return max(heavy, light) <= decimals <= MAX_DECIMALS and grain.origin <= SINGLE


@helper
def code_noise(channel: Record, chooser: Record, grain: Record, low: int, bits: int, point: int) -> int:
    """One of the 2^bits points from `low` on. Few of them may be float32 values, or next to one."""
    if grain.origin == SINGLE and bits:
        size, spacing = min(abs(float(low)), abs(low + float(1 << bits))), POWERS[grain.decimals] * 2.0**-60
        while spacing * 2**24 <= size:
            spacing *= 2
        if spacing >= 4:
            first, few = np.ceil((low - 0.5) / spacing), 0
            while (first + (1 << few)) * spacing < low + (1 << bits):
                few += 1
            rank = code_bits(channel, round(max(min(point / spacing - first, (1 << few) - 1), 0.0)), few)
            nearest = round(max(min((first + rank) * spacing, 4e18), -4e18))
            return nearest + code_integer(channel, chooser, MISS, point - nearest, 0, 0)
    return low + code_bits(channel, point, bits)
