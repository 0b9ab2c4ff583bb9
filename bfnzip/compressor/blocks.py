"""A block's payload: the layout of its tree, then the groups that hold the leaves. See docs/format.md."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bfnzip.codecs.arrays import ArrayShape
from bfnzip.codecs.job import Job
from bfnzip.codecs.model import Model
from bfnzip.codecs.molecules import Molecules, MoleculeShape
from bfnzip.codecs.parts import Part, Shape, shape_of, size_of
from bfnzip.codecs.pixels import PixelShape
from bfnzip.codecs.wire import Fields, joined, varints
from bfnzip.compressor import groups
from bfnzip.compressor.choice import Choice, DirectCoding, default_model
from bfnzip.compressor.cutter import IN_A_ROW, Leaf, Tree, leaves
from bfnzip.compressor.formats import FORMATS
from bfnzip.compressor.formats.piece import MALFORMED
from bfnzip.compressor.limits import BLOCK_LIMIT, NESTING_LIMIT, NODE_COST
from bfnzip.errors import ArchiveError

# A node's tag is its kind plus KINDS times its format (for a branch) or its group (for a leaf).
BRANCH, BYTES, FIRST_TYPED = range(3)
TYPED: tuple[Any, ...] = (PixelShape, ArrayShape, MoleculeShape)
KINDS = 8
MAX_GROUPS = 64
SMALL_MOLECULES = 2048  # in a shorter file, taking them apart can cost more than it saves


def encode(tree: Tree, original: bytes, choice: Choice, job: Job) -> bytes:
    nodes = list(leaves(tree))
    payload = _encode_with(tree, dict(zip(nodes, choice.assign(nodes), strict=True)), job)
    if choice.codec != "auto":
        return payload
    plain = Leaf(original)
    rivals = [_encode_with(plain, {plain: None}, replace(job, level="fast").share(0))]
    if len(original) < SMALL_MOLECULES and any(isinstance(leaf.part, Molecules) for leaf in nodes):
        rivals.append(_encode_with(plain, {plain: default_model(original, job.level)}, job.share(0)))
    return min(payload, *rivals, key=len)


def _encode_with(tree: Tree, models: dict[Leaf, Model | None], job: Job) -> bytes:
    members: dict[Model | None, list[Part]] = {}
    head = _layout(tree, models, members)
    shares = _shares([list(map(shape_of, parts)) for parts in members.values()], job, {})
    coded = [
        groups.encode(parts, model, share)
        for (model, parts), share in zip(members.items(), shares, strict=True)
    ]
    return head + joined(coded)


def _layout(node: Tree, models: dict[Leaf, Model | None], members: dict[Model | None, list[Part]]) -> bytes:
    """Also deals the leaves out to `members`. As a closure it would keep them alive, in a cycle."""
    if not isinstance(node, Leaf):
        children = list(_merged(node.children, models)) if node.format == IN_A_ROW else node.children
        layouts = b"".join(_layout(child, models, members) for child in children)
        if node.format == IN_A_ROW and len(children) == 1:
            return layouts
        return varints(BRANCH + KINDS * node.format, node.size, len(children)) + layouts
    shape = shape_of(node.part)
    if shape == 0:
        return varints(BYTES, 0)  # empty, so in no group
    members.setdefault(models[node], []).append(node.part)
    tag = KINDS * list(members).index(models[node])
    if isinstance(shape, int):
        return varints(tag + BYTES, shape)
    return varints(tag + FIRST_TYPED + TYPED.index(type(shape))) + shape.to_bytes()


def _merged(row: Sequence[Tree], models: dict[Leaf, Model | None]) -> Iterator[Tree]:
    """Neighbours that go to one model need no boundary. The leaves of a row are all bytes."""
    for _, alike in itertools.groupby(row, lambda node: models[node] if isinstance(node, Leaf) else id(node)):
        run: list[Any] = list(alike)
        if len(run) > 1:
            models[leaf := Leaf(b"".join(node.part for node in run))] = models[run[0]]
        yield leaf if len(run) > 1 else run[0]


def _shares(members: Sequence[Sequence[Shape]], job: Job, given: Mapping[bytes, Model]) -> list[Job]:
    """A job for each group."""
    sizes = [sum(map(size_of, shapes)) for shapes in members]
    job = replace(job, direct=DirectCoding(job, given))
    return [job.share(size / sum(sizes)) for size in sizes]


@dataclass(frozen=True)
class Node:
    """A node of a parsed layout. `number` is a branch's format or a leaf's group."""

    shape: Shape
    number: int
    children: Sequence["Node"] | None = None


class Block:
    """A payload whose layout has been read and found within the limits. Nothing is decoded yet."""

    def __init__(self, payload: bytes) -> None:
        fields = Fields(payload)
        self.members: list[list[Shape]] = []
        self.formats: list[str] = []
        self._room = BLOCK_LIMIT
        self._root = self._read_node(fields, 0)
        self.size = size_of(self._root.shape)
        self.groups = list(map(groups.Group.parse, fields.streams(len(self.members))))

    def decode(self, given: Mapping[bytes, Model], job: Job) -> bytes:
        work = zip(self.groups, self.members, _shares(self.members, job, given), strict=True)
        original = self._join(
            self._root, [iter(group.decode(shapes, given, share)) for group, shapes, share in work]
        )
        if not isinstance(original, bytes):
            raise ArchiveError("damaged archive: a block holds no bytes")
        return original

    def _read_node(self, fields: Fields, depth: int) -> Node:
        number, kind = divmod(fields.number("a node's tag", 0, KINDS * MAX_GROUPS - 1), KINDS)
        if kind >= FIRST_TYPED + len(TYPED) or (
            kind == BRANCH and number != IN_A_ROW and number not in FORMATS
        ):
            raise ArchiveError("the archive holds a file type that needs a newer bfnzip")
        shape: Shape
        if kind >= FIRST_TYPED:
            shape = TYPED[kind - FIRST_TYPED].read(fields)
        else:
            shape = fields.number("a part's size", 0, BLOCK_LIMIT)
        self._room -= NODE_COST + size_of(shape)
        if self._room < 0 or depth > 2 * NESTING_LIMIT + 1:
            raise ArchiveError("damaged archive: a block is over the limits on size or nesting")
        if kind == BRANCH:
            if number != IN_A_ROW and FORMATS[number].name not in self.formats:
                self.formats.append(FORMATS[number].name)
            count = fields.number("a number of parts", 0, len(fields))
            return Node(shape, number, [self._read_node(fields, depth + 1) for _ in range(count)])
        if shape != 0:
            if number > len(self.members):
                raise ArchiveError("damaged archive: its groups are out of order")
            self.members += [[]] if number == len(self.members) else []
            self.members[number].append(shape)
        return Node(shape, number)

    def _join(self, node: Node, decoded: Sequence[Iterator[Part]]) -> Part:
        if node.children is None:
            return b"" if node.shape == 0 else next(decoded[node.number])
        parts: list = [self._join(child, decoded) for child in node.children]
        size = size_of(node.shape)
        try:
            data = (
                b"".join(parts) if node.number == IN_A_ROW else FORMATS[node.number].format.join(parts, size)
            )
        except MALFORMED as error:
            raise ArchiveError("damaged archive: a file's parts do not fit together") from error
        if not isinstance(data, bytes) or len(data) != size:
            raise ArchiveError("damaged archive: a file's parts have the wrong length")
        return data
