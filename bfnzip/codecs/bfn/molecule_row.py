"""Molecules as a row of items for GeoBFN."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.bfn.row import Config, Row
from bfnzip.codecs.molecules import ATOM, BOND, FRAME, SYMBOLS, Molecules, MoleculeShape
from bfnzip.codecs.parts import Part, Shape
from bfnzip.codecs.wire import Fields
from bfnzip.errors import ArchiveError

MOST_ATOMS = 64  # time grows with the square
MOST_SPAN, MOST_REACH = 100, 10**6  # in angstrom, from the centre and from the origin
MOST_UNITS = 2**54  # of the last decimal, so that a molecule's sum fits in 64 bits
UNITS = np.array([float(10**decimals) for decimals in range(18)])  # in an angstrom


class Batch(NamedTuple):
    """Molecules of one size."""

    positions: np.ndarray  # int64 (molecule, atom, axis), in units of the last decimal
    elements: np.ndarray
    decimals: np.ndarray

    def angstroms(self) -> np.ndarray:
        """The positions about the centre of mass, in exact arithmetic."""
        offsets = self.positions * self.elements.shape[1] - self.positions.sum(1, keepdims=True)
        return offsets / (UNITS[self.decimals][:, None, None] * self.elements.shape[1])


def by_size(frames: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each size of molecule: which frames have it, and the numbers of their atoms."""
    sizes = frames["atoms"]
    starts = np.cumsum(sizes) - sizes
    chosen = ((np.flatnonzero(sizes == size), size) for size in np.unique(sizes))
    return [(which, starts[which, None] + np.arange(size)) for which, size in chosen]


def batches(frames: np.ndarray, atoms: np.ndarray) -> list[Batch]:
    return [
        Batch(atoms["position"][index], atoms["element"][index], frames["decimals"][which])
        for which, index in by_size(frames)
    ]


def _planes(table: np.ndarray) -> bytes:
    """A table's bytes, column by column."""
    return np.frombuffer(table.tobytes(), np.uint8).reshape(-1, table.itemsize).T.tobytes()


class MoleculeRow(Row):
    """An item is a frame. The table of frames, the atoms' marks and the bonds go aside."""

    most_round = 512

    def __init__(self, config: Config, shape: MoleculeShape) -> None:
        self.count, self.items = shape.frames, np.zeros(shape.atoms, ATOM)
        self._tables = [(FRAME, shape.frames), (ATOM["mark"], shape.atoms), (BOND, shape.bonds)]
        self.aside_shape = sum(dtype.itemsize * count for dtype, count in self._tables)

    @staticmethod
    def fits(config: Config, shape: Shape) -> bool:
        return isinstance(shape, MoleculeShape)

    @classmethod
    def refusal(cls, config: Config, part: Part) -> str | None:
        if not isinstance(part, Molecules):
            return "it holds no molecules in XYZ, MOL or SDF form"
        elements, most = part.atoms["element"], config["charges"]
        if len(unknown := elements[(elements == 0) | (elements > most)]):
            found = SYMBOLS[unknown[0]] if 0 < unknown[0] < len(SYMBOLS) else "an atom that is no element"
            return f"it holds {found}, and the model knows only H to {SYMBOLS[most]}"
        if (size := part.frames["atoms"].max()) > MOST_ATOMS:
            return f"a molecule has {size:,} atoms, and the limit is {MOST_ATOMS}"
        sizes = np.abs(part.atoms["position"].astype(float)).max(1)
        if (
            sizes
            >= np.minimum(MOST_UNITS, MOST_REACH * UNITS[part.frames["decimals"]]).repeat(
                part.frames["atoms"]
            )
        ).any():
            return f"a coordinate has over 16 digits, or is over {MOST_REACH:,} angstrom"
        if any(np.abs(batch.angstroms()).max() > MOST_SPAN for batch in batches(part.frames, part.atoms)):
            return f"an atom is over {MOST_SPAN} angstrom from its molecule's centre"
        return None

    def load(self, part: Molecules) -> Part:
        self.items = part.atoms.copy()
        self.load_aside(aside := b"".join(map(_planes, (part.frames, part.atoms["mark"], part.bonds))))
        return aside

    def load_aside(self, aside: bytes) -> None:
        fields = Fields(aside)
        planes = (
            np.frombuffer(fields.take(dtype.itemsize * count), np.uint8).reshape(dtype.itemsize, count)
            for dtype, count in self._tables
        )
        frames, self.items["mark"], bonds = (
            np.frombuffer(plane.T.tobytes(), dtype)
            for plane, (dtype, _) in zip(planes, self._tables, strict=True)
        )
        self._whole = Molecules(frames, self.items, bonds).checked()
        self._starts, self.numbers = np.cumsum([0, *frames["atoms"]]), 4 * int(frames["atoms"].max())
        if self.numbers > 4 * MOST_ATOMS:
            raise ArchiveError("damaged archive: a molecule is too large for its BFN")

    def take(self, start: int, end: int) -> list[Batch]:
        return batches(self._whole.frames[start:end], self.items[self._starts[start] :])

    def put(self, start: int, end: int, x: Sequence[Batch]) -> None:
        atoms = self.items[self._starts[start] :]
        for (_, index), batch in zip(by_size(self._whole.frames[start:end]), x, strict=True):
            atoms["position"][index], atoms["element"][index] = batch.positions, batch.elements

    def units(self, start: int, end: int) -> int:
        return 3 * int(self._starts[end] - self._starts[start])

    def lent(self, head: int, tail: int) -> Part:
        frames = self._whole.frames[:head]
        return Molecules(frames, self.items[: self._starts[head]], self._whole.bonds[: frames["bonds"].sum()])

    def assemble(self, lent: Molecules, head: int, tail: int) -> Part:
        self.items[: len(lent.atoms)] = lent.atoms
        return self._whole
