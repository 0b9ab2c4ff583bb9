"""Training examples for the image networks, made by the codec's own kernels."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.image import context, matches, wavefront
from bfnzip.codecs.flows.image.canvas import canvases
from bfnzip.codecs.flows.image.design import CANDIDATES, ROLES, Design
from bfnzip.codecs.flows.image.planes import Planes
from bfnzip.codecs.flows.image.wavefront import COUNT, FIRST_CANDIDATE, PREDICTION, SCALE, VALUE
from bfnzip.codecs.kernels import lean_kernel
from bfnzip.codecs.pixels import Pixels

# A target: the error and a bin's width in units of the scale, whether the value is the lowest or the
# highest, and for each candidate 1 if it is right, 0 if it is wrong and -1 if there is none.
ERROR, WIDTH, LOWEST, HIGHEST, HITS = range(5)
DULL_STRIDE = 8  # where every candidate is right there is little to learn, so fewer examples weigh more
WEIGHT = HITS + CANDIDATES


class Examples(NamedTuple):
    features: np.ndarray  # float16 (example, feature)
    targets: np.ndarray  # float32


def examples(design: Design, images: Iterable[tuple[Pixels, int]]) -> list[Examples]:
    """For each role, one example in every `stride` of each (pixels, stride). Strides are odd."""
    found: list[list[Examples]] = [[] for _ in ROLES]
    for pixels, stride in images:
        planes = Planes.of(pixels)
        samples, roles = planes.extract(pixels), list(planes.layout)
        table = matches.new_table(design, samples.size)
        for canvas in canvases(pixels.shape):
            painted, room = canvas.paint(samples, roles), canvas.pixels // stride + 1
            features = np.empty((len(ROLES), room, design.widths[0]), np.float32)
            targets, counts = (
                np.empty((len(ROLES), room, WEIGHT + 1), np.float32),
                np.zeros((3, len(ROLES)), np.int64),
            )
            state = context.new_context(design, painted, planes.top, table)
            _collect(state, wavefront.count(painted), np.array(roles), stride, features, targets, counts)
            for role in roles:
                kept = slice(counts[0, role])
                found[role].append(
                    Examples(features[role, kept].astype(np.float16), targets[role, kept].copy())
                )
    return [Examples(*map(np.concatenate, zip(*found.pop(0), strict=True))) for _ in range(design.roles)]


@lean_kernel
def _collect(
    state: context.Context,
    times: int,
    roles: np.ndarray,
    stride: int,
    features: np.ndarray,
    targets: np.ndarray,
    counts: np.ndarray,
) -> None:
    front, facts, kept, seen, dull = state.front, state.front.facts, counts[0], counts[1], counts[2]
    for time in range(times):
        for role in roles:
            context.observe(state, time, role, role == roles[0])
            wavefront.look_up(front, role)
            for i in range(-seen[role] % stride, front.now[COUNT], stride):
                lane, target = front.lanes[i], targets[role, kept[role]]
                value, hits = facts[VALUE, lane], 0
                target[ERROR] = (value - facts[PREDICTION, lane]) / facts[SCALE, lane]
                target[WIDTH], target[LOWEST], target[HIGHEST] = (
                    1 / facts[SCALE, lane],
                    value == 0,
                    value == front.top,
                )
                for k in range(CANDIDATES):
                    candidate = facts[FIRST_CANDIDATE + k, lane]
                    target[HITS + k] = -1 if candidate < 0 else int(candidate == value)
                    hits += candidate == value
                is_dull = hits == 2 + len(state.matches.orders)
                dull[role] += is_dull
                target[WEIGHT] = DULL_STRIDE if is_dull else 1
                if not is_dull or dull[role] % DULL_STRIDE == 0:
                    for feature in range(len(state.features)):
                        features[role, kept[role], feature] = state.features[feature, lane]
                    kept[role] += 1
            seen[role] += front.now[COUNT]
            context.record(state, role)
