"""Whole archives, written and read in one pass and in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.parts import Part
from bfnzip.compressor import blocks, container, store, workers
from bfnzip.compressor.choice import Choice
from bfnzip.compressor.container import Digest, Frame, FrameReader, FrameWriter
from bfnzip.compressor.cutter import Cutter, Tree, in_a_row, leaves, weight
from bfnzip.compressor.formats import jpeg
from bfnzip.compressor.limits import BLOCK_TARGET
from bfnzip.compressor.options import CompressOptions, DecompressOptions
from bfnzip.compressor.source import Source
from bfnzip.compressor.workers import Task
from bfnzip.errors import ArchiveError, InputError

Progress = Callable[[float], object]
"""Called, from any thread, with the number of input bytes done since the last call."""

SLIVER = 4096  # an end this short joins the block before it


class Cut(NamedTuple):
    tree: Tree
    original: bytes
    last: bool


def cuts(source: Source, choice: Choice) -> Iterator[Cut]:
    """The input's blocks, taken apart but not coded."""
    cutter = Cutter(source, choice.admits, choice.takes)
    last = False
    while not last:
        trees, originals, held = [], [], 0
        while not last and (held < BLOCK_TARGET or (held < 3 * BLOCK_TARGET and not source.peek(1, SLIVER))):
            tree, original = cutter.cut()
            trees.append(tree)
            originals.append(original)
            held += weight(tree)
            last = not source.peek(1)
        original = b"".join(originals)
        yield Cut(in_a_row(trees, len(original)), original, last)


def parts_for(source: Source, options: CompressOptions) -> list[Part]:
    """The parts of the input that the model named in the options would code."""
    choice, parts = Choice(options), []
    for cut in cuts(source, choice):
        nodes = list(leaves(cut.tree))
        parts += [
            leaf.part
            for leaf, model in zip(nodes, choice.assign(nodes), strict=True)
            if model is choice.named
        ]
    if not parts:
        raise InputError("the input is empty")
    return parts


def encode(
    source: Source,
    options: CompressOptions,
    progress: Progress | None = None,
    watch: Callable[[bytes], object] | None = None,
) -> Iterator[bytes]:
    """The archive of `source`, a block at a time. Bad options are refused before anything is read."""
    choice = Choice(replace(options, executor=None))  # it travels with each block
    if options.jpeg:
        jpeg.lepton()
    tasks = (
        Task(cut, partial(blocks.encode, cut.tree, cut.original, choice), len(cut.original))
        for cut in cuts(source, choice)
    )
    coded = workers.run(tasks, options, Job(level=options.level, steps=options.steps, progress=progress))

    def frames() -> Iterator[bytes]:
        writer, digest, model = FrameWriter(), Digest(), choice.named
        pending = b""
        if model and options.embed_model and not store.shipped_by_id(model.codec, model.id):
            pending = writer.frame(container.MODEL, model.content)
        for cut, payload in coded:
            if watch:
                watch(payload)
            kind = container.LAST_BLOCK if cut.last else container.BLOCK
            yield pending + writer.frame(kind, payload, digest.after(cut.original))
            pending = b""

    return frames()


class Parsed(NamedTuple):
    frame: Frame
    block: blocks.Block | None  # None for a frame that carries a model
    given: dict[bytes, Model]  # the models at hand that are not shipped


def parse(read: Callable[[int], bytes], options: DecompressOptions) -> Iterator[Parsed]:
    """An archive's frames, checked against their CRCs and the limits but not decoded."""
    named = [] if options.model is None else [store.load(options.model)]
    given, size = {model.id: model for model in named}, 0
    for frame in FrameReader(read):
        if frame.kind == container.MODEL:
            given = {model.id: model for model in (*named, Model(frame.payload))}
            yield Parsed(frame, None, given)
            continue
        block = blocks.Block(frame.payload)
        size += block.size
        if options.max_size is not None and size > options.max_size:
            raise ArchiveError(f"the archive holds more than the {options.max_size:,} bytes allowed")
        yield Parsed(frame, block, given)


def decode(
    read: Callable[[int], bytes], options: DecompressOptions, progress: Progress | None = None
) -> Iterator[bytes]:
    """The original, a block at a time. No block is given out before it has passed its checksum."""
    tasks = (
        Task(frame, partial(block.decode, given), frame.stored_size)
        for frame, block, given in parse(read, options)
        if block
    )
    digest = Digest()
    for frame, original in workers.run(tasks, options, Job(progress=progress)):
        if digest.after(original) != frame.digest:
            raise ArchiveError("damaged archive: the decoded bytes fail their checksum")
        if frame.kind == container.LAST_BLOCK:
            digest = Digest()
        yield original
