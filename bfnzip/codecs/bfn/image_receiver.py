"""The image BFN's side of the chain. x is tiles of bin numbers: (batch, height, width, channel)."""

import numpy as np
import torch

from bfnzip.codecs.bfn.chain import Chain, Step
from bfnzip.codecs.bfn.continuous import Output
from bfnzip.codecs.bfn.continuous_receiver import code_bins, code_messages
from bfnzip.codecs.bfn.image_bfn import ImageBFN, merge, split
from bfnzip.codecs.coder import Coder


class ImageReceiver:
    def __init__(self, bfn: ImageBFN, steps: int, device: str) -> None:
        self._bfn, self._device, self._phases = bfn, device, bfn.phases
        self._progress = bfn.reached(torch.arange(steps + 1, dtype=torch.float64), steps).tolist()
        self.betas = bfn.schedule.betas(steps)
        self.betas[-bfn.phases :] = [self.betas[-1]] * bfn.phases

    def signal(self, x: np.ndarray) -> np.ndarray:
        return self._bfn.data(torch.from_numpy(x)).double().numpy()

    def receive(self, coder: Coder, before: np.ndarray, after: np.ndarray, step: Step) -> np.ndarray:
        turn = (step.number - 1) % self._phases
        latest = [max(step.number - back, 0) for back in range(self._phases, 0, -1)]
        output = self._output(before, turn, latest)
        return code_messages(coder, output, before[turn], after, step, 1 + self.betas[latest[0]])

    def reconstruct(self, coder: Coder, state: np.ndarray, x: np.ndarray) -> np.ndarray:
        numbers = split(torch.from_numpy(x).permute(3, 0, 1, 2), self._phases).numpy()
        coded = [
            code_bins(coder, self._output(state, turn, [-1] * self._phases), self._bfn.bins, numbers[turn])
            for turn in range(self._phases)
        ]
        return merge(torch.from_numpy(np.stack(coded))).permute(1, 2, 3, 0).numpy().astype(np.uint8)

    def _output(self, state: np.ndarray, turn: int, latest: list[int]) -> Output:
        """`latest` is each phase's last step so far, beginning with the phase whose turn it is."""
        turned, betas, progress = (
            torch.tensor(values, dtype=torch.float32, device=self._device)
            for values in (
                np.roll(state, turn, 0),
                [[self.betas[i]] for i in latest],
                [self._progress[latest[0]]],
            )
        )
        return self._bfn.output(turned, betas, progress)


def receiver_of(bfn: ImageBFN, steps: int, device: str) -> tuple[ImageReceiver, Chain]:
    """What codes with `bfn`, whose network must be in exact form."""
    receiver = ImageReceiver(bfn, max(steps, bfn.phases), device)
    return receiver, Chain(receiver.betas, bfn.phases)
