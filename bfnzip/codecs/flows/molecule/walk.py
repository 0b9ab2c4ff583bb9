"""One stream: first the graphs of all its frames, then their positions."""

from typing import NamedTuple

import numpy as np

from bfnzip.codecs.flows.molecule import network
from bfnzip.codecs.flows.molecule.anchors import SHARED_SLOTS, SLOT, new_scene
from bfnzip.codecs.flows.molecule.channel import Channel
from bfnzip.codecs.flows.molecule.chart import CHART
from bfnzip.codecs.flows.molecule.chooser import TABLE_BITS, new_chooser
from bfnzip.codecs.flows.molecule.graph import TRAIL, code_graphs
from bfnzip.codecs.flows.molecule.lattice import GRAIN
from bfnzip.codecs.flows.molecule.mixture import MIXTURE
from bfnzip.codecs.flows.molecule.perception import blank, perceive
from bfnzip.codecs.flows.molecule.positions import LESSON, code_positions
from bfnzip.codecs.flows.molecule.tables import SEARCH
from bfnzip.codecs.kernels import new_record
from bfnzip.codecs.model import Model
from bfnzip.codecs.molecules import ATOM, BOND, FRAME, Molecules, MoleculeShape
from bfnzip.errors import ArchiveError


class Knowledge(NamedTuple):
    """What a walk starts from."""

    network: np.ndarray
    choices: np.ndarray

    @classmethod
    def of(cls, model: Model) -> "Knowledge":
        choices = model.weights["choices"].astype(np.float32)
        if choices.shape != (2**TABLE_BITS,) or not np.isfinite(choices).all():
            raise ValueError("its table of choices is not sound")
        return cls(network.arranged(model.weights), choices)


class Walk:
    """Writes molecules to `channel`, or reads those of a given shape from it."""

    def __init__(self, channel: Channel, knowledge: Knowledge, what: Molecules | MoleculeShape) -> None:
        self.chooser = new_chooser(knowledge.choices)
        self._shared = (channel.state, self.chooser, new_record(SEARCH))
        self._channel, self._network = channel, knowledge.network  # the kernels hold only its addresses
        self._frames, self._sites, self._links = (
            perceive(what) if isinstance(what, Molecules) else blank(*what)
        )

    def code_graphs(self) -> None:
        if not code_graphs(*self._shared, new_record(TRAIL), self._frames, self._sites, self._links):
            raise ArchiveError("damaged archive: its molecules do not add up")

    def code_positions(self, teaching: bool = False) -> np.ndarray:
        """When `teaching`, gives a lesson for each atom and codes no modelled position."""
        lessons = np.zeros(len(self._sites) * teaching, LESSON)
        slots = np.zeros(SHARED_SLOTS + len(self._sites), SLOT)
        state = (
            new_scene(),
            new_record(CHART),
            new_record(GRAIN),
            network.new_network(self._network),
            new_record(MIXTURE),
        )
        if not code_positions(*self._shared, *state, self._frames, self._sites, slots, lessons):
            raise ArchiveError("damaged archive: an atom has no place")
        return lessons

    def molecules(self, shape: MoleculeShape) -> Molecules:
        """What has been read."""
        frames, atoms, bonds = (
            np.zeros(shape.frames, FRAME),
            np.zeros(shape.atoms, ATOM),
            np.zeros(shape.bonds, BOND),
        )
        counts = np.where(self._frames["perceived"], 0, self._frames["links"])
        if counts.sum() != shape.bonds:
            raise ArchiveError("damaged archive: its molecules do not add up")
        frames["atoms"], frames["bonds"], frames["decimals"] = (
            self._frames["atoms"],
            counts,
            self._frames["decimals"],
        )
        places = (self._frames["first_link"] - counts.cumsum() + counts).repeat(counts) + np.arange(
            shape.bonds
        )
        for table, source in ((atoms, self._sites), (bonds, self._links[places])):
            for name in table.dtype.names or ():
                table[name] = source[name]
        return Molecules(frames, atoms, bonds).checked()
