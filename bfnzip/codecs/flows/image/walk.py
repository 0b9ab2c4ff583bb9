"""The one walk over a canvas, which encodes or decodes as its coder does."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.coder import Coder
from bfnzip.codecs.flows.image import context, matches, memory, mixture, network, wavefront
from bfnzip.codecs.flows.image.design import Design
from bfnzip.codecs.flows.image.wavefront import COUNT, SPAN, TIME
from bfnzip.codecs.kernels import lean_kernel

REPORT_EVERY = 64  # wavefronts


class State(NamedTuple):
    context: context.Context
    network: network.Network
    activity: network.Activity
    mixture: mixture.Mixture
    memory: memory.Memory
    recall: memory.Recall


class Learner:
    """What is learned while coding about `pixels` pixels, and carried from one canvas to the next."""

    def __init__(self, design: Design, weights: np.ndarray, pixels: int) -> None:
        self._design, self._network = design, network.new_network(design, weights)
        self._matches, self._memory = matches.new_table(design, 3 * pixels), memory.new_memory(design, pixels)

    def code(
        self, coder: Coder, canvas: np.ndarray, roles: list[int], top: int, advance: Callable[[float], None]
    ) -> None:
        """Codes the planes `roles` of a canvas, in that order. A decoder fills them in."""
        design, seen = self._design, context.new_context(self._design, canvas, top, self._matches)
        span = len(seen.front.lanes)
        base = mixture.new_mixture(span)
        state = State(
            seen,
            self._network,
            network.new_activity(design, span),
            base,
            self._memory,
            memory.new_recall(design, span),
        )
        times, order, reported = wavefront.count(canvas), np.array(roles), 0
        for count in _walk(state, times, order, coder.writing):
            if count > 0:
                base.symbols[:count] = coder.code(base.tables[:count], base.symbols[:count])
            elif count < 0:
                base.offsets[:-count] = coder.code_uniform(base.sizes[:-count], base.offsets[:-count])
            else:
                advance(float(seen.front.now[TIME] + 1 - reported) / times)
                reported = seen.front.now[TIME] + 1


@lean_kernel
def _walk(state: State, times: int, roles: np.ndarray, writing: bool) -> Iterator[int]:
    """Yields a number of symbols to code, or minus a number of offsets, or zero to have progress reported.

    As a generator it takes its many arrays from Python once, and not at every call of the coder.
    It holds no reference to them, so the caller must keep each argument alive.
    """
    seen, net, activity, base, colours, recall = state
    front = seen.front
    for time in range(times):
        for plane in range(len(roles)):
            role = roles[plane]
            context.observe(seen, time, role, plane == 0)
            network.forward(net, activity, role, seen.features, front.now[SPAN])
            mixture.shape(base, front, activity.outputs)
            mixture.tabulate(base, front)
            memory.reweight(colours, recall, base, front, role)
            if writing:
                wavefront.look_up(front, role)
                mixture.choose(base, front)
            if front.now[COUNT]:
                yield front.now[COUNT]
            wide = mixture.list_wide_bins(base, front)
            if wide:
                yield -wide
            mixture.invert(base, front)
            memory.learn(colours, recall, base, front, role)
            if network.is_learning(net, time, memory.is_gaining(colours, role)):
                mixture.differentiate(base, front, activity.outputs)
                span = network.thin_out(activity, seen.features, front.now[SPAN], time)
                network.learn(net, activity, role, seen.features, span, front.now[COUNT])
            context.record(seen, role)
        if (times - 1 - time) % REPORT_EVERY == 0:
            yield 0
