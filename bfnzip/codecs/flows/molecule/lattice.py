"""The values that a frame's coordinates can really take, which may be fewer than its decimals suggest."""

import numpy as np

from bfnzip.codecs.flows.molecule.chooser import DECIMALS, LATTICE, code_header
from bfnzip.codecs.flows.molecule.tables import HYDROGEN, NONE, Record, helper, record
from bfnzip.codecs.molecules import MAX_DECIMALS

POWERS = 10 ** np.arange(MAX_DECIMALS + 1)
SINGLE_DECIMALS = (5, 12)  # with which float32 shows, and is printed exactly by float64 arithmetic
GRAIN = record(
    decimals="i8",
    flat="i8",  # the axis along which every coordinate is zero, or NONE
    zeros=("i8", 2),  # unused last digits of heavy atoms and of hydrogens, which are often added later
    single="i8",  # the rounded values went through float32 on their way to the file
)


@helper
def to_grid(position: int, step: int, single: int) -> int:
    return (position + step // 2 * single) // step


@helper
def from_grid(point: int, step: int, single: int, decimals: int) -> int:
    if not single:
        return point * step
    scale = float(POWERS[decimals])
    return round(max(min(np.float64(np.float32(float(point) * step / scale)) * scale, 1e18), -1e18))


@helper
def _unused(frame: Record, sites: np.ndarray, light: int, single: int) -> int:
    """The most digits that can be dropped, or NONE if not even all of them give the positions back."""
    for zeros in range(frame.decimals, -1, -1):
        step, fits = POWERS[zeros], True
        for index in range(frame.start, frame.start + frame.atoms):
            if (sites[index].element == HYDROGEN) == light:
                for position in sites[index].position:
                    fits &= (
                        from_grid(to_grid(position, step, single), step, single, frame.decimals) == position
                    )
                if not fits:
                    break
        if fits:
            return zeros
    return NONE


@helper
def code_grain(channel: Record, chooser: Record, grain: Record, frame: Record, sites: np.ndarray) -> bool:
    """`grain` goes from the last frame's to this one's. False if the archive is damaged."""
    heavy = light = single = flat = 0
    if channel.writing:
        for way in range(1 + (SINGLE_DECIMALS[0] <= frame.decimals <= SINGLE_DECIMALS[1])):
            zeros = (_unused(frame, sites, 0, way), _unused(frame, sites, 1, way))
            if min(zeros) >= 0 and (zeros[0] + zeros[1] > heavy + light):
                heavy, light, single = zeros[0], zeros[1], way
        for axis in range(3 * (frame.atoms > 2)):
            index = frame.start
            while index < frame.start + frame.atoms and not sites[index].position[axis]:
                index += 1
            flat = axis + 1 if index == frame.start + frame.atoms else flat
    frame.decimals = grain.decimals = code_header(
        channel, chooser, DECIMALS, frame.decimals, grain.decimals, 0, 0
    )
    truths, lasts = (
        (heavy, light, single + 2 * flat),
        (grain.zeros[0], grain.zeros[1], grain.single + 2 * grain.flat + 2),
    )
    heavy = code_header(channel, chooser, LATTICE, truths[0], 0, lasts[0], 0)
    light = code_header(channel, chooser, LATTICE, truths[1], 1, lasts[1] + 256, heavy + 1)
    rest = code_header(channel, chooser, LATTICE, truths[2], 2, lasts[2] + 512, min(frame.atoms, 12) + 512)
    grain.zeros[0], grain.zeros[1], grain.single, grain.flat = heavy, light, rest & 1, (rest >> 1 & 3) - 1
    return max(heavy, light) <= frame.decimals <= MAX_DECIMALS
