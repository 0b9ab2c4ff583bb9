"""The typed part for molecules."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bfnzip.codecs.wire import Fields, varints
from bfnzip.errors import ArchiveError

MAX_DECIMALS = 17
FRAME = np.dtype([("atoms", "<i4"), ("bonds", "<i4"), ("decimals", "u1")])
# A position is in units of 10^-decimals angstrom. A bond's ends count from its frame's first atom. A mark
# is the file type's number for whatever else the line says, such as a charge or a name; XYZ leaves it zero.
ATOM = np.dtype([("element", "u1"), ("position", "<i8", 3), ("mark", "<u2")])
BOND = np.dtype([("ends", "<i4", 2), ("order", "u1"), ("mark", "<u2")])
PERIODIC_TABLE = """X H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As
Se Br Kr Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb
Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf Es Fm Md No Lr Rf Db Sg Bh
Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og"""
SYMBOLS = PERIODIC_TABLE.split()  # by atomic number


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

    @classmethod
    def joined(cls, parts: Sequence["Molecules"]) -> "Molecules":
        tables = zip(*((part.frames, part.atoms, part.bonds) for part in parts), strict=True)
        return cls(*map(np.concatenate, tables))

    def cut(self, counts: Sequence[int]) -> list["Molecules"]:
        """Runs of frames from the first on, of the given lengths."""
        edges = np.cumsum([0, *counts])
        atoms, bonds = (np.r_[0, self.frames[name].cumsum()][edges] for name in ("atoms", "bonds"))
        return [
            Molecules(self.frames[a:b], self.atoms[c:d], self.bonds[e:f])
            for (a, c, e), (b, d, f) in itertools.pairwise(zip(edges, atoms, bonds, strict=True))
        ]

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
