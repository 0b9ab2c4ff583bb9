"""A real BFN archive, beside the bound on the very items that the BFN coded."""

import io

import numpy as np

from bench.measure import Result, through_command
from bfnzip.codecs.bfn import codec
from bfnzip.codecs.bfn.plan import plans
from bfnzip.codecs.job import Job
from bfnzip.compressor import store, stream
from bfnzip.compressor.info import BitsBack, inspect
from bfnzip.compressor.options import CompressOptions, DecompressOptions
from bfnzip.compressor.source import Source
from bfnzip.training import bfn_study
from bfnzip.training.studies import Figure


def bits_back_of(archive: bytes) -> BitsBack:
    (coded,) = (coding.bits_back for coding in inspect(io.BytesIO(archive).read).codings if coding.bits_back)
    return coded


def beside_bound(content: bytes, name: str, steps: int, passes: int = 50) -> tuple[Result, BitsBack, Figure]:
    """`content` must make one part for the model. Context ends with a round, and so does the bound's."""
    result, (archive,) = through_command([content], "--model", name, "--steps", str(steps))
    blocks = (parsed.block for parsed in stream.parse(io.BytesIO(archive).read, DecompressOptions()))
    groups = (group for block in blocks if block for group in block.groups if group.codec == "bfn")
    (plan,) = (plan for group in groups for plan in plans(group.data))
    (part,) = stream.parts_for(Source(io.BytesIO(content).read), CompressOptions(model=name))
    row, _ = codec.row_of(part, model := store.load(name))
    ends = np.cumsum([plan.head, *(size for size, repeats in plan.runs for _ in range(repeats))])
    rounds = list(map(row.take, ends[:-1], ends[1:]))
    bound = bfn_study.bound(model, rounds, plan.units, Job(steps=steps), min(2 * steps, passes), 0)
    return result, bits_back_of(archive), bound


def shown(bound: Figure) -> str:
    """In the papers' unit."""
    return f"{bound.nats * bound.scale:.3f} ± {bound.error * bound.scale:.3f}"


def against(coded: BitsBack, bound: Figure) -> list[str]:
    """The bound and the net rate."""
    nats = coded.net_rate * np.log(2)
    return [shown(bound), f"{nats * bound.scale:.3f} ({nats / bound.nats - 1:+.1%})"]
