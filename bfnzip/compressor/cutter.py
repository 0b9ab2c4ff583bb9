"""Cuts a stream into trees of parts, by whichever formats recognise it and can rebuild it."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bfnzip.codecs.parts import Part, shape_of, size_of
from bfnzip.compressor.formats import FORMATS, SIGNATURE_BYTES
from bfnzip.compressor.formats.piece import MALFORMED, Content, Piece
from bfnzip.compressor.limits import BLOCK_TARGET, EXPANSION_LIMIT, NESTING_LIMIT, NODE_COST
from bfnzip.compressor.source import Source

IN_A_ROW = 0  # the format whose parts are simply joined


@dataclass(frozen=True, eq=False)
class Leaf:
    part: Part
    leftover: bool = False  # a format's own bytes, such as a header


@dataclass(frozen=True)
class Branch:
    format: int
    size: int
    children: Sequence["Leaf | Branch"]


Tree = Leaf | Branch


def leaves(tree: Tree) -> Iterator[Leaf]:
    if isinstance(tree, Leaf):
        yield tree
    else:
        for child in tree.children:
            yield from leaves(child)


def weight(tree: Tree) -> int:
    """What a tree counts for against the limits: about the memory that rebuilding it takes."""
    if isinstance(tree, Leaf):
        return NODE_COST + size_of(shape_of(tree.part))
    return NODE_COST + tree.size + sum(map(weight, tree.children))


def in_a_row(trees: Sequence[Tree], size: int) -> Tree:
    return trees[0] if len(trees) == 1 else Branch(IN_A_ROW, size, trees)


@dataclass
class _Room:
    """The weight that the current outermost piece may still gain."""

    left: int = 0

    def spend(self, wanted: int) -> int:
        """Takes that much, or else all that is left."""
        spent = min(wanted, self.left)
        self.left -= spent
        return spent


class Cutter:
    """`admits` says whether a file type may be used, and `takes` whether a typed part can be coded."""

    def __init__(
        self,
        source: Source,
        admits: Callable[[str], bool],
        takes: Callable[[Part], bool],
        outer: "Cutter | None" = None,
    ) -> None:
        self._source, self._admits, self._takes = source, admits, takes
        self._depth: int = outer._depth + 1 if outer else 0
        self._room: _Room = outer._room if outer else _Room()
        self._file: tuple[int, Iterator[Piece]] | None = None  # the file being cut, and its format
        self._inner: Cutter | None = None  # the cutter of that file's last Content

    def cut(self) -> tuple[Tree, bytes]:
        """The next piece, which weighs at most EXPANSION_LIMIT, and its original bytes."""
        if not self._depth:
            self._room.left = EXPANSION_LIMIT
        head = self._source.peek(SIGNATURE_BYTES)
        if head and self._depth < NESTING_LIMIT and self._room.left > 0:
            if self._file and (found := self._next_piece()):
                return found
            for number, file_type in FORMATS.items():
                if not (file_type.matches(head) and self._admits(file_type.name)):
                    continue
                format = file_type.format
                for split in filter(None, (format.split, getattr(format, "split_otherwise", None))):
                    self._file, self._inner = (number, split(self._source)), None
                    if found := self._next_piece():
                        return found
        self._file = self._inner = None
        original = self._source.take(BLOCK_TARGET)
        return Leaf(original), original

    def _next_piece(self) -> tuple[Tree, bytes] | None:
        assert self._file is not None
        number, pieces = self._file
        try:
            if (piece := next(pieces, None)) is None:
                return None
            parts = [part.data if isinstance(part, Content) else part for part in piece.parts]
            # A piece that is turned down is paid for too, which bounds the time that a bomb can take.
            paid = self._room.spend(cost := self._cost(piece))
            if paid < cost or not all(isinstance(part, bytes) or self._takes(part) for part in parts):
                return None
            original = self._source.peek(piece.size)
            if (
                not 0 < piece.size == len(original)
                or FORMATS[number].format.join(parts, piece.size) != original
            ):
                return None
        except MALFORMED:
            return None
        self._source.take(piece.size)
        # Members must leave room for the rest of their container, or it would lose its place for good.
        kept_back = self._room.spend(3 * len(self._source) if self._depth else 0)
        children = [
            self._cut_content(part) if isinstance(part, Content) else Leaf(part, isinstance(part, bytes))
            for part in piece.parts
        ]
        self._room.left += kept_back
        return Branch(number, piece.size, children), original

    def _cost(self, piece: Piece) -> int:
        """The most that a piece adds to the weight, before its contents are split in their turn."""
        # An inner piece takes the place of bytes that are paid for, but may leave one more leaf after it.
        cost = NODE_COST + (NODE_COST if self._depth else piece.size)
        for part in piece.parts:
            if isinstance(part, Content):  # a row of leaves
                cost += 2 * len(part.data) + NODE_COST * (
                    2 + len(part.starts) + len(part.data) // BLOCK_TARGET
                )
            else:
                cost += weight(Leaf(part))
        return cost

    def _cut_content(self, content: Content) -> Tree:
        trees: list[Tree] = []
        for number, (start, end) in enumerate(itertools.pairwise([0, *content.starts, len(content.data)])):
            if number or not self._inner:
                self._inner = Cutter(Source(), self._admits, self._takes, self)
            self._inner._source.feed(memoryview(content.data)[start:end])
            while len(self._inner._source):
                trees.append(self._inner.cut()[0])
        return in_a_row(trees or [Leaf(b"")], len(content.data))
