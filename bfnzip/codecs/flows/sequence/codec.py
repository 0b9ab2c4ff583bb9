"""Text in a flow's alphabet to bits: it is cut into lanes, which are range coded side by side."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from bfnzip.codecs import alphabet
from bfnzip.codecs.coder import Coder, RangeReader, RangeWriter
from bfnzip.codecs.flows.sequence.flow import DiscreteFlow
from bfnzip.codecs.job import Job
from bfnzip.codecs.layers import exact_form, load_weights
from bfnzip.codecs.model import Model
from bfnzip.codecs.wire import Fields, sized
from bfnzip.errors import ArchiveError

LANE = 512  # the longest; each starts without context
LANES = 256  # in a batch


def network(model: Model, device: str) -> DiscreteFlow:
    with torch.device("meta"):
        flow = DiscreteFlow(len(model.config["alphabet"].encode("latin-1")), **model.config["network"])
    return load_weights(flow, model.weights, device)


def exact_network(model: Model, device: str) -> DiscreteFlow:
    return exact_form(network(model, device))


def _letters(model: Model) -> str:
    return alphabet.checked(model.config["alphabet"])


def refusal(part: bytes, model: Model) -> str | None:
    return alphabet.refusal(part, model.built(_letters))


def encode(parts: Sequence[bytes], model: Model, job: Job) -> bytes:
    margins, writer = [], RangeWriter()
    for part in parts:
        start, end = alphabet.body(part)
        margins += [part[:start], part[end:]]
    code(writer, classes_of(parts, model), model, job)
    return b"".join(map(sized, margins)) + writer.finish()


def decode(data: bytes, shapes: Sequence[int], model: Model, job: Job) -> list[bytes]:
    fields = Fields(data)
    margins = [(fields.sized(), fields.sized()) for _ in shapes]
    lengths = [size - len(head) - len(tail) for size, (head, tail) in zip(shapes, margins, strict=True)]
    if min(lengths) < 0:
        raise ArchiveError("damaged archive: a text's margins are longer than the text")
    classes = np.zeros(sum(lengths), np.uint8)
    code(RangeReader(fields.rest()), classes, model, job)
    return [
        head + alphabet.to_text(body, model.built(_letters)) + tail
        for body, (head, tail) in zip(np.split(classes, np.cumsum(lengths)[:-1]), margins, strict=True)
    ]


def classes_of(parts: Sequence[bytes], model: Model) -> np.ndarray:
    bodies = b"".join(part[slice(*alphabet.body(part))] for part in parts)
    return alphabet.to_classes(bodies, model.built(_letters))


def batches(classes: np.ndarray) -> Iterator[np.ndarray]:
    """Views of `classes` as (lane, position). The few characters that fill no whole column come last."""
    done = 0
    while left := min(len(classes) - done, LANE * LANES):
        lanes = -(-left // LANE)
        yield (batch := classes[done : done + left // lanes * lanes].reshape(lanes, -1))
        done += batch.size


def code(coder: Coder, classes: np.ndarray, model: Model, job: Job) -> None:
    """Writes `classes`, or fills them in."""
    flow = model.built(exact_network, job.device)
    for batch in batches(classes):
        symbols = torch.from_numpy(batch.astype(np.int64)).to(job.device)
        symbols = flow.code(coder, symbols, advance=job.share(batch.size / len(classes)).advance)
        if not coder.writing:
            batch[...] = symbols.cpu().numpy()
