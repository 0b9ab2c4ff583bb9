"""The BFN codec: a direct codec's output for the head of a part is the stack that the rest borrows from."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch

from bfnzip.codecs.bfn.chain import Chain
from bfnzip.codecs.bfn.discrete import DiscreteBFN
from bfnzip.codecs.bfn.discrete_receiver import chain_of
from bfnzip.codecs.bfn.domains import Domain, domain_of
from bfnzip.codecs.bfn.plan import MAX_STEPS, Plan, as_stack, plans
from bfnzip.codecs.coder import Stack
from bfnzip.codecs.job import Job
from bfnzip.codecs.layers import exact_form, load_weights
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import Part, Shape, shape_of, size_of
from bfnzip.codecs.pixels import Pixels, PixelShape
from bfnzip.errors import ArchiveError

HEAD_SHARE = 0.2  # the head grows past this only to afford the smallest round
SPARE_BITS = 256  # kept beyond the expected loan, because a stack that runs dry draws bad noise


def network(model: Model, device: str) -> DiscreteBFN:
    with torch.device("meta"):
        bfn = DiscreteBFN.from_config(model.config)
    return load_weights(bfn, model.weights, device)


def _exact_network(model: Model, device: str) -> DiscreteBFN:
    return exact_form(network(model, device))


def domain(model: Model) -> Domain:
    found = domain_of(model.config)
    if not (1 <= model.config["steps"] <= MAX_STEPS and 1 <= math.prod(found.item_shape) <= 2**14):
        raise ValueError("its steps or its size are out of range")
    return found


def refusal(part: Part, model: Model) -> str | None:
    return model.built(domain).refusal(part)


def encode(parts: Sequence[Part], model: Model, job: Job) -> bytes:
    total = sum(size_of(shape_of(part)) for part in parts)
    return b"".join(
        _encode(part, model, job.share(size_of(shape_of(part)) / total)).to_bytes() for part in parts
    )


def decode(data: bytes, shapes: Sequence[Shape], model: Model, job: Job) -> list[Part]:
    if len(found := plans(data)) != len(shapes):
        raise ArchiveError("damaged archive: a BFN group has the wrong number of parts")
    total = sum(map(size_of, shapes))
    return [
        _decode(p, shape, model, job.share(size_of(shape) / total))
        for p, shape in zip(found, shapes, strict=True)
    ]


def _encode(part: Part, model: Model, job: Job) -> Plan:
    kind, steps = model.built(domain), job.steps or model.config["steps"]
    chain = chain_of(model.built(_exact_network, job.device), steps, job.device)
    items = kind.items(part)
    loan = _loan(chain, kind)
    head, tail, borrowed = _borrow(part, len(items), kind, loan, job)
    job.advance((head + tail) / len(items))
    stack, rounds = Stack(as_stack(borrowed)), list[int]()
    done, end = head, len(items) - tail
    while done < end:
        size = min(_rung(int((stack.bits - SPARE_BITS) / loan), kind), end - done)
        advance = functools.partial(job.advance, size / len(items) / (steps + 1))
        chain.encode(stack, kind.batch(items[done : done + size]), done, advance)
        rounds.append(size)
        done += size
    return Plan(steps, head, tail, len(borrowed), Plan.runs_of(rounds), stack.to_bytes())


def _decode(plan: Plan, shape: Shape, model: Model, job: Job) -> Part:
    kind = model.built(domain)
    count = plan.head + plan.coded + plan.tail
    if (
        count != kind.count(shape)
        or plan.head + plan.tail == 0
        or any(n > kind.most_round for n, _ in plan.runs)
    ):
        raise ArchiveError("damaged archive: a BFN's rounds do not make up its part")
    chain = chain_of(model.built(_exact_network, job.device), plan.steps, job.device)
    stack, items, done = Stack(plan.stack), np.zeros((plan.coded, *kind.item_shape), np.uint8), plan.coded
    for size, repeats in reversed(plan.runs):
        advance = functools.partial(job.advance, size / count / (plan.steps + 1))
        for _ in range(repeats):
            if stack.bits <= 32:
                raise ArchiveError("damaged archive: a BFN's bits run out")
            done -= size
            batch = kind.batch(items[done : done + size])
            batch[...] = chain.decode(stack, batch, plan.head + done, advance)
    returned = stack.to_bytes()
    if returned != as_stack(returned[: plan.borrowed]):
        raise ArchiveError("damaged archive: the borrowed bits did not come back")
    assert job.direct is not None
    lent = job.direct.decode(returned[: plan.borrowed], kind.lent_shape(shape, plan.head + plan.tail))
    job.advance(1 - plan.coded / count)
    part = kind.assemble(lent, plan.head, items)
    if isinstance(part, Pixels) and isinstance(shape, PixelShape):
        return Pixels(part.samples.reshape(shape[:4]), part.depth)
    return part


def _loan(chain: Chain, kind: Domain) -> float:
    """The bits that one item borrows, with a margin for chance."""
    return 1.02 * chain.loan * chain.receiver.signal(np.zeros(kind.item_shape, np.uint8)).size


def _borrow(part: Part, count: int, kind: Domain, loan: float, job: Job) -> tuple[int, int, bytes]:
    """Codes a longer and longer head until it can lend for a first round. Gives head, tail and the code."""
    assert job.direct is not None
    start, tail = kind.margins(part)
    end, usual_most = count - tail, max(int(HEAD_SHARE * count), 1)
    head = min(max(start, min(8 * kind.first_round, usual_most)), end)
    while True:
        borrowed = job.direct.encode(kind.lent(part, head, tail))
        wanted = SPARE_BITS + loan * (kind.first_round if head < usual_most else kind.least_round)
        if 8 * len(borrowed) >= wanted or head == end:
            return head, tail, borrowed
        longer = int(head * wanted / (8 * len(borrowed)) * 1.05) + 1
        head = min(longer, end, usual_most if head < usual_most else end)


def _rung(affordable: int, kind: Domain) -> int:
    """A round's size. Keeping only the top three bits makes long runs of equal rounds, which store small."""
    size = min(max(affordable, kind.least_round), kind.most_round)
    dropped = max(size.bit_length() - 3, 0)
    return size >> dropped << dropped
