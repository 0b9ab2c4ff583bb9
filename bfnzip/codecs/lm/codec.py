"""The lm codec. Lanes are equal runs of the tokens, which share each pass over the weights."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import safetensors

from bfnzip.codecs import floor
from bfnzip.codecs.coder import Coder, RangeReader, RangeWriter
from bfnzip.codecs.job import Job
from bfnzip.codecs.lm import corrector, transformer, weights, wrapping
from bfnzip.codecs.lm.pins import Pretrained
from bfnzip.codecs.lm.vocabulary import GROUP, Vocabulary
from bfnzip.codecs.model import Model, bounded, bounded_rate
from bfnzip.codecs.parts import Part
from bfnzip.codecs.wire import Fields, varints
from bfnzip.errors import ArchiveError

START = 0  # the token that each lane's first is predicted from
MOST_LANES = 16
TOKENS_AHEAD = 16  # of a lane, that an encoder gives the transformer at once
TOKENS_A_BYTE = 256  # the most that an archive may claim, which bounds the time that it can waste


class Loaded(NamedTuple):
    vocabulary: Vocabulary
    weights: weights.Weights
    lane_tokens: int
    rates: dict[str, float]


def _load(model: Model) -> Loaded:
    assert isinstance(model, Pretrained)
    window = bounded("window", model.config["window"], 16, 2**13)
    vocabulary, config = Vocabulary(model.file("tokenizer.json")), json.loads(model.file("config.json"))
    try:
        network = weights.load(model.file("model.safetensors"), config, window, vocabulary.rows)
    except safetensors.SafetensorError as error:
        raise ValueError(error) from error
    rates = {name: bounded_rate(name, model.config["rates"][name]) for name in corrector.RATES}
    return Loaded(vocabulary, network, bounded("lane_tokens", model.config["lane_tokens"], 1, 2**30), rates)


def refusal(part: bytes, model: Model) -> str | None:
    return None


def _predictions(
    loaded: Loaded, tokens: np.ndarray, ahead: int, job: Job
) -> Iterator[tuple[int, int, np.ndarray]]:
    """The start of a token's lane, its place and its logits, in the order of coding.

    Of each lane it reads only the tokens before the next `ahead`, so a decoder can fill them in.
    """
    count = len(tokens)
    lanes = min(1 << math.isqrt(count // loaded.lane_tokens // 4).bit_length(), MOST_LANES)
    span = -(-count // lanes)
    memory = transformer.new_memory(loaded.weights, lanes, span)
    # One or two tokens take a thread equally long, as it waits for the weights.
    teams = np.array_split(np.arange(lanes), min(job.threads, lanes, max(lanes * ahead // 2, 1)))

    def work(places: np.ndarray) -> dict[int, np.ndarray]:
        lane, position = np.divmod(places, span)
        before = np.where(position, tokens[places - 1], START)
        logits = transformer.logits_after(loaded.weights, memory, before, lane, position)
        return dict(zip(places.tolist(), logits, strict=True))

    for step in range(0, span, ahead):
        grids = (span * team[:, None] + np.arange(step, min(step + ahead, span)) for team in teams)
        done = job.map(work, (grid[grid < count] for grid in grids))
        logits = {place: row for rows in done for place, row in rows.items()}
        for place in sorted(logits, key=lambda place: (place % span, place)):
            yield place - place % span, place, logits[place]
        job.advance(len(logits) / count)


def _code_tokens(coder: Coder, tokens: np.ndarray, loaded: Loaded, job: Job) -> None:
    """Writes `tokens`, or reads into them."""
    state = corrector.start(loaded.rates, loaded.weights.window, len(loaded.vocabulary.rows), len(tokens))
    for first, place, logits in _predictions(loaded, tokens, TOKENS_AHEAD if coder.writing else 1, job):
        followers = corrector.predict(state, logits, tokens, first, place)
        known = tokens[place : place + 1]
        (group,) = coder.code(state.groups[None], known // GROUP)
        (member,) = coder.code(state.chances.reshape(-1, 1, GROUP)[group], known % GROUP)
        tokens[place] = group * GROUP + member
        corrector.learn(state, logits, followers, tokens[place], place)


def encode(parts: Sequence[bytes], model: Model, job: Job) -> bytes:
    data, loaded, writer = floor.store(parts), model.built(_load), RangeWriter()
    text, width = wrapping.unwrapped(data)
    tokens = loaded.vocabulary.split(text)
    _code_tokens(writer, tokens, loaded, job)
    wrapping.rewrap(writer, text, width, data)
    return varints(len(tokens), width) + writer.finish(len(tokens) // TOKENS_A_BYTE)


def decode(data: bytes, shapes: Sequence[int], model: Model, job: Job) -> Sequence[Part]:
    fields, size = Fields(data), sum(shapes)
    count = fields.number("the number of tokens", 1, min(size, len(data) * TOKENS_A_BYTE))
    width = fields.number("the width of lines", 0, wrapping.WIDEST)
    reader, loaded, tokens = RangeReader(fields.rest()), model.built(_load), np.zeros(count, np.int32)
    _code_tokens(reader, tokens, loaded, job)
    if loaded.vocabulary.lengths[tokens].sum() > size:
        raise ArchiveError("damaged archive: its tokens hold too many bytes")
    return floor.unstore(wrapping.rewrap(reader, loaded.vocabulary.join(tokens.tolist()), width), shapes)
