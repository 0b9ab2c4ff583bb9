"""The typed part for molecules."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.wire import Fields, varints
from bfnzip.errors import ArchiveError

MAX_DECIMALS = 17
FRAME = np.dtype([("atoms", "<i4"), ("bonds", "<i4"), ("decimals", "u1")])
ATOM = np.dtype([("element", "u1"), ("position", "<i8", 3)])  # in units of 10^-decimals angstrom
BOND = np.dtype([("ends", "<i4", 2), ("order", "u1")])  # the ends count from the frame's first atom


class MoleculeShape(NamedTuple):
    frames: int
    atoms: int
    bonds: int

    @property
    def size(self) -> int:
        return self.frames * FRAME.itemsize + self.atoms * ATOM.itemsize + self.bonds * BOND.itemsize

    def to_bytes(self) -> bytes:
        return varints(*self)

    @classmethod
    def read(cls, fields: Fields) -> "MoleculeShape":
        return cls._make(fields.number("a count", least, 2**28) for least in (1, 1, 0))

    def filled(self, data: bytes) -> "Molecules":
        frames = np.frombuffer(data, FRAME, self.frames)
        atoms = np.frombuffer(data, ATOM, self.atoms, frames.nbytes)
        return Molecules(
            frames, atoms, np.frombuffer(data, BOND, self.bonds, frames.nbytes + atoms.nbytes)
        ).checked()


@dataclass(frozen=True, eq=False)
class Molecules:
    """Frames of at least one atom each. An element is an atomic number, or 0 for anything else."""

    frames: np.ndarray
    atoms: np.ndarray
    bonds: np.ndarray

    @property
    def shape(self) -> MoleculeShape:
        return MoleculeShape(len(self.frames), len(self.atoms), len(self.bonds))

    def to_bytes(self) -> bytes:
        return self.frames.tobytes() + self.atoms.tobytes() + self.bonds.tobytes()

    def checked(self) -> "Molecules":
        """Itself, if its tables agree with each other. For what an archive supplied."""
        atoms, bonds, ends = self.frames["atoms"], self.frames["bonds"], self.bonds["ends"]
        if (
            atoms.min() < 1
            or bonds.min() < 0
            or (atoms.sum(), bonds.sum()) != self.shape[1:]
            or self.frames["decimals"].max() > MAX_DECIMALS
            or ((ends < 0) | (ends >= atoms.repeat(bonds)[:, None])).any()
        ):
            raise ArchiveError("damaged archive: its molecules do not add up")
        return self
