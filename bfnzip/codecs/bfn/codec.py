"""The BFN codec: a direct codec's output for the head of a part is the stack that the rest borrows from."""

import functools
from collections.abc import Sequence

import torch

from bfnzip.codecs.bfn import families
from bfnzip.codecs.bfn.plan import Plan, as_stack, plans
from bfnzip.codecs.bfn.row import Row
from bfnzip.codecs.coder import Stack
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import Part, Shape, shape_of, size_of
from bfnzip.errors import ArchiveError

HEAD_SHARE = 0.2  # the head grows past this only to afford the smallest round
LOAN_MARGIN = 1.02  # for chance
SPARE_BITS = 256  # kept beyond the expected loan, because a stack that runs dry draws bad noise


def refusal(part: Part, model: Model) -> str | None:
    return model.built(families.family).row.refusal(model.config, part)


def row_of(part: Part, model: Model) -> tuple[Row, Part]:
    """The part's items, and what goes aside."""
    row = model.built(families.family).row(model.config, shape_of(part))
    return row, row.load(part)


@torch.inference_mode()
def encode(parts: Sequence[Part], model: Model, job: Job) -> bytes:
    total = sum(size_of(shape_of(part)) for part in parts)
    return b"".join(
        _encode(part, model, job.share(size_of(shape_of(part)) / total)).to_bytes() for part in parts
    )


@torch.inference_mode()
def decode(data: bytes, shapes: Sequence[Shape], model: Model, job: Job) -> list[Part]:
    if len(found := plans(data)) != len(shapes):
        raise ArchiveError("damaged archive: a BFN group has the wrong number of parts")
    total = sum(map(size_of, shapes))
    return [
        _decode(p, shape, model, job.share(size_of(shape) / total))
        for p, shape in zip(found, shapes, strict=True)
    ]


def _encode(part: Part, model: Model, job: Job) -> Plan:
    assert job.direct is not None
    steps = job.steps or model.config["steps"]
    (row, aside), (receiver, chain) = row_of(part, model), families.receiver(model, steps, job.device)
    loan = LOAN_MARGIN * chain.loan * row.numbers
    head, tail, borrowed = _borrow(row, loan, job)
    job.advance((head + tail) / row.count)
    stack, rounds = Stack(as_stack(borrowed)), list[int]()
    done, end = head, row.count - tail
    while done < end:
        size = min(_rung(int((stack.bits - SPARE_BITS) / loan), row), end - done)
        advance = functools.partial(job.advance, size / row.count / (chain.n + 1))
        chain.encode(stack, receiver, row.take(done, done + size), done, advance)
        rounds.append(size)
        done += size
    coded_aside = job.direct.encode(aside) if row.aside_shape else b""
    return Plan(
        steps,
        head,
        tail,
        row.units(head, end),
        len(borrowed),
        Plan.runs_of(rounds),
        coded_aside,
        stack.to_bytes(),
    )


def _decode(plan: Plan, shape: Shape, model: Model, job: Job) -> Part:
    assert job.direct is not None
    kind = model.built(families.family).row
    if not kind.fits(model.config, shape):
        raise ArchiveError("damaged archive: a part does not suit its BFN")
    row, done = kind(model.config, shape), plan.head + plan.coded
    if (
        done + plan.tail != row.count
        or plan.coded == row.count
        or any(n > row.most_round for n, _ in plan.runs)
    ):
        raise ArchiveError("damaged archive: a BFN's rounds do not make up its part")
    if row.aside_shape:
        row.load_aside(job.direct.decode(plan.aside, row.aside_shape))
    if not (lent_shape := shape_of(row.lent(plan.head, plan.tail))) or not size_of(lent_shape):
        raise ArchiveError("damaged archive: a BFN has nothing to borrow from")
    (receiver, chain), stack = families.receiver(model, plan.steps, job.device), Stack(plan.stack)
    for size, repeats in reversed(plan.runs):
        advance = functools.partial(job.advance, size / row.count / (chain.n + 1))
        for _ in range(repeats):
            if stack.bits <= 32:
                raise ArchiveError("damaged archive: a BFN's bits run out")
            done -= size
            row.put(
                done, done + size, chain.decode(stack, receiver, row.take(done, done + size), done, advance)
            )
    returned = stack.to_bytes()
    if returned != as_stack(returned[: plan.borrowed]):
        raise ArchiveError("damaged archive: the borrowed bits did not come back")
    lent = job.direct.decode(returned[: plan.borrowed], lent_shape)
    job.advance(1 - plan.coded / row.count)
    return row.assemble(lent, plan.head, plan.tail)


def _borrow(row: Row, loan: float, job: Job) -> tuple[int, int, bytes]:
    """Codes a longer and longer head until it can lend for a first round. Gives head, tail and the code."""
    assert job.direct is not None
    start, tail = row.margins
    end, usual_most = row.count - tail, max(int(HEAD_SHARE * row.count), 1)
    head = min(max(start, min(row.first_head, usual_most)), end)
    while True:
        borrowed = job.direct.encode(row.lent(head, tail))
        wanted = SPARE_BITS + loan * (row.first_round if head < usual_most else row.least_round)
        if 8 * len(borrowed) >= wanted or head == end:
            return head, tail, borrowed
        longer = min(int(head * wanted / (8 * len(borrowed)) * 1.05), 4 * head) + 1
        head = min(longer, end, usual_most if head < usual_most else end)


def _rung(affordable: int, row: Row) -> int:
    """A round's size. Keeping only the top three bits makes long runs of equal rounds, which store small."""
    size = min(max(affordable, row.least_round), row.most_round)
    dropped = max(size.bit_length() - 3, 0)
    return size >> dropped << dropped
