"""Cuts a stream into trees of parts, by whichever formats recognise it and can rebuild it."""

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


class Cutter:
    """`admits` says whether a file type may be used, and `takes` whether a typed part can be coded."""

    def __init__(
        self, source: Source, admits: Callable[[str], bool], takes: Callable[[Part], bool], depth: int = 0
    ) -> None:
        self._source, self._admits, self._takes, self._depth = source, admits, takes, depth
        self._file: tuple[int, Iterator[Piece]] | None = None  # the file being cut, and its format
        self._inner: Cutter | None = None  # the cutter of that file's last Content

    def cut(self, room: int = EXPANSION_LIMIT) -> tuple[Tree, bytes]:
        """The next piece, which weighs at most `room` if it is split at all, and its original bytes."""
        head = self._source.peek(SIGNATURE_BYTES)
        if head and self._depth < NESTING_LIMIT and room > 0:
            if self._file and (found := self._next_piece(room)):
                return found
            for number, file_type in FORMATS.items():
                if file_type.matches(head) and self._admits(file_type.name):
                    self._file, self._inner = (number, file_type.format.split(self._source)), None
                    if found := self._next_piece(room):
                        return found
        self._file = None
        original = self._source.take(BLOCK_TARGET)
        return Leaf(original), original

    def _next_piece(self, room: int) -> tuple[Tree, bytes] | None:
        assert self._file is not None
        number, pieces = self._file
        try:
            if (piece := next(pieces, None)) is None:
                return None
            parts = [part.data if isinstance(part, Content) else part for part in piece.parts]
            room -= weight(Branch(number, piece.size, [Leaf(part) for part in parts]))
            if room < 0 or not all(isinstance(part, bytes) or self._takes(part) for part in parts):
                return None
            original = self._source.peek(piece.size)
            if (
                not 0 < piece.size == len(original)
                or FORMATS[number].format.join(parts, piece.size) != original
            ):
                return None
        except MALFORMED:
            return None
        children: list[Tree] = []
        for part in piece.parts:
            if isinstance(part, Content):
                child, room = self._cut_content(part, room)
                children.append(child)
            else:
                children.append(Leaf(part, leftover=isinstance(part, bytes)))
        self._source.take(piece.size)
        return Branch(number, piece.size, children), original

    def _cut_content(self, content: Content, room: int) -> tuple[Tree, int]:
        """The content as a tree, and the room left. Its own bytes have been paid for already."""
        if not (content.continues and self._inner):
            self._inner = Cutter(Source(), self._admits, self._takes, self._depth + 1)
        inner, trees = self._inner, list[Tree]()
        inner._source.feed(content.data)
        while len(inner._source) or not trees:
            tree, _ = inner.cut(room)
            trees.append(tree)
            if isinstance(tree, Branch):
                room -= weight(tree)
        return in_a_row(trees, len(content.data)), room
