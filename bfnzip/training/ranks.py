"""Training in several processes under torchrun. Without it, the group is this process alone."""

import contextlib
import os
from collections.abc import Iterator

import torch
from torch import distributed, nn

from bfnzip.codecs.exact import check_device


@contextlib.contextmanager
def joined(device: str) -> Iterator[None]:
    if not distributed.is_torchelastic_launched():
        yield
        return
    check_device(device)
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group(distributed.get_default_backend_for_device(device))
    try:
        yield
    finally:
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def synchronised(module: nn.Module) -> nn.Module:
    """`module`, with gradients that are the mean over the processes."""
    if count() == 1:
        return module
    return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)


def means(device: str, *numbers: float) -> list[float]:
    """Over the processes, which all get the same and so make the same decisions."""
    if count() == 1:
        return list(numbers)
    distributed.all_reduce(sums := torch.tensor(numbers, dtype=torch.float64, device=device))
    return (sums / count()).tolist()
