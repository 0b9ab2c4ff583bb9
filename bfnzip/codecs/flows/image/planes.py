"""Which planes of an image need coding at all, and in what range."""

from dataclasses import dataclass

import numpy as np

from bfnzip.codecs import floor
from bfnzip.codecs.flows.image.design import BLUE, GRAY, GREEN, RED
from bfnzip.codecs.pixels import Pixels, PixelShape
from bfnzip.codecs.wire import Fields, sized, varints
from bfnzip.errors import ArchiveError

NEUTRAL, OPAQUE, RANKED = 1, 2, 4


@dataclass(frozen=True)
class Planes:
    """Alpha goes first, as a gray plane. Gray with alpha is coded as green."""

    shape: PixelShape
    neutral: bool  # red, green and blue are equal
    alpha: int | None  # its value, if there is just one
    top: int
    levels: np.ndarray | None  # the values in use, if they are so sparse that their ranks are coded

    @classmethod
    def of(cls, pixels: Pixels) -> "Planes":
        samples, shape = pixels.samples, pixels.shape
        neutral = shape.channels >= 3 and all(
            np.array_equal(samples[..., 0], samples[..., c]) for c in (1, 2)
        )
        alpha = None
        if shape.channels % 2 == 0 and samples[..., -1].min() == samples[..., -1].max():
            alpha, samples = int(samples.flat[-1]), samples[..., :-1]
        if shape.depth <= 8:
            return cls(shape, neutral, alpha, 2**shape.depth - 1, None)
        used = np.zeros(2**shape.depth, bool)
        used[samples] = True
        levels = np.flatnonzero(used)
        # Few samples leave gaps by chance, so it takes many of them to show that the gaps are real.
        if len(levels) > 1 and np.median(np.diff(levels)) > 1 and 8 * len(levels) < samples.size:
            return cls(shape, neutral, alpha, len(levels) - 1, levels)
        return cls(shape, neutral, alpha, max(int(levels[-1]), 1), None)

    @property
    def layout(self) -> dict[int, int]:
        """The channel that each role codes, in coding order."""
        alpha = {GRAY: self.shape.channels - 1} if self.shape.channels % 2 == 0 and self.alpha is None else {}
        if self.shape.channels >= 3 and not self.neutral:
            return alpha | {GREEN: 1, RED: 0, BLUE: 2}
        return alpha | {GREEN if alpha else GRAY: 0}

    def extract(self, pixels: Pixels) -> np.ndarray:
        planes = pixels.samples[..., list(self.layout.values())]
        if self.levels is None:
            return planes
        return np.searchsorted(self.levels, np.arange(2**self.shape.depth)).astype(planes.dtype)[planes]

    def blank(self) -> np.ndarray:
        return np.zeros((*self.shape[:3], len(self.layout)), self.shape.dtype)

    def restore(self, planes: np.ndarray) -> Pixels:
        samples = np.full(self.shape[:4], self.alpha or 0, self.shape.dtype)
        samples[..., list(self.layout.values())] = (
            planes if self.levels is None else self.levels.astype(planes.dtype)[planes]
        )
        if self.neutral:
            samples[..., 1:3] = samples[..., :1]
        return Pixels(samples, self.shape.depth)

    def to_bytes(self) -> bytes:
        flags = (
            NEUTRAL * self.neutral + OPAQUE * (self.alpha is not None) + RANKED * (self.levels is not None)
        )
        head = varints(
            flags, *([] if self.alpha is None else [self.alpha]), *[self.top] * (self.shape.depth > 8)
        )
        if self.levels is None:
            return head
        return head + sized(floor.zstd(np.diff(self.levels, prepend=0).astype("<u2").tobytes(), "best"))

    @classmethod
    def read(cls, fields: Fields, shape: PixelShape) -> "Planes":
        flags, top = fields.number("an image's flags", 0, 7), 2**shape.depth - 1
        alpha = fields.number("an alpha", 0, top) if flags & OPAQUE else None
        used = fields.number("an image's range", 1, top) if shape.depth > 8 else top
        levels = None
        if flags & RANKED:
            gaps = floor.unzstd(fields.sized(), 2 * used + 2)
            if len(gaps) != 2 * used + 2 or (levels := np.frombuffer(gaps, "<u2").cumsum())[-1] > top:
                raise ArchiveError("damaged archive: an image's levels do not fit its depth")
        return cls(shape, bool(flags & NEUTRAL), alpha, used, levels)
