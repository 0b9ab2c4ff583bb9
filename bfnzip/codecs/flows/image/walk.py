"""The one walk over a canvas, which encodes or decodes as its coder does."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.coder import Coder
from bfnzip.codecs.flows.image import context, matches, memory, mixture, network, wavefront
from bfnzip.codecs.flows.image.design import Design
from bfnzip.codecs.flows.image.wavefront import COUNT, SPAN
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
        times = wavefront.count(canvas)
        for time in range(times):
            for role in roles:
                count = _predict(state, time, role, role == roles[0], coder.writing)
                symbols = coder.code(base.tables[:count], base.symbols[:count])
                wide = _list_wide_bins(base, seen.front, symbols)
                _learn(
                    state,
                    role,
                    coder.code_uniform(base.sizes[:wide], base.offsets[:wide]) if wide else symbols,
                )
            if time % REPORT_EVERY == 0:
                advance(min(REPORT_EVERY, times - time) / times)


@lean_kernel
def _predict(state: State, time: int, role: int, first: bool, writing: bool) -> int:
    front = state.context.front
    context.observe(state.context, time, role, first)
    network.forward(state.network, state.activity, role, state.context.features, front.now[SPAN])
    mixture.shape(state.mixture, front, state.activity.outputs)
    mixture.tabulate(state.mixture, front)
    memory.reweight(state.memory, state.recall, state.mixture, front, role)
    if writing:
        wavefront.look_up(front, role)
        mixture.choose(state.mixture, front)
    return front.now[COUNT]


@lean_kernel
def _list_wide_bins(base: mixture.Mixture, front: wavefront.Wavefront, symbols: np.ndarray) -> int:
    return mixture.list_wide_bins(base, front, symbols)


@lean_kernel
def _learn(state: State, role: int, offsets: np.ndarray) -> None:
    front = state.context.front
    mixture.invert(state.mixture, front, offsets)
    memory.learn(state.memory, state.recall, state.mixture, front, role)
    if state.network.learning_rate:
        mixture.differentiate(state.mixture, front, state.activity.outputs)
        network.learn(
            state.network, state.activity, role, state.context.features, front.now[SPAN], front.now[COUNT]
        )
    context.record(state.context, role)
