"""The kinds of data that a BFN can be for. A model's config names its `family`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from bfnzip.codecs import alphabet
from bfnzip.codecs.bfn import discrete_receiver, geo_receiver, image_receiver
from bfnzip.codecs.bfn.chain import Chain, Receiver
from bfnzip.codecs.bfn.discrete import DiscreteBFN
from bfnzip.codecs.bfn.discrete_rows import Text, TwoValuedImages
from bfnzip.codecs.bfn.geobfn import GeoBFN
from bfnzip.codecs.bfn.image_bfn import ImageBFN
from bfnzip.codecs.bfn.molecule_row import MoleculeRow
from bfnzip.codecs.bfn.plan import MAX_STEPS
from bfnzip.codecs.bfn.row import Config, Row
from bfnzip.codecs.bfn.tile_row import Tiles
from bfnzip.codecs.layers import exact_form, load_weights
from bfnzip.codecs.model import Model, bounded


class Family(NamedTuple):
    row: type[Row]
    bfn: Callable[[Config], Any]
    receiver: Callable[[Any, int, str], tuple[Receiver, Chain]]


FAMILIES = {
    "text": Family(Text, DiscreteBFN.from_config, discrete_receiver.receiver_of),
    "two-valued": Family(TwoValuedImages, DiscreteBFN.from_config, discrete_receiver.receiver_of),
    "image": Family(Tiles, ImageBFN, image_receiver.receiver_of),
    "molecule": Family(MoleculeRow, GeoBFN, geo_receiver.receiver_of),
}


def family(model: Model) -> Family:
    """Also checks what the model's rows will rely on."""
    config, found = model.config, FAMILIES[model.config["family"]]
    bounded("steps", config["steps"], 1, MAX_STEPS)
    if "image" in config or found.row is TwoValuedImages:
        height, width = (bounded("an image's side", side, 1, 128) for side in config["image"])
        patch, grid = config["network"].get("patch", 1), config["network"].get("grid")
        if height % patch or width % patch or grid not in (None, [height // patch, width // patch]):
            raise ValueError("its patches do not fill its images")
    if found.row is Text and len(alphabet.checked(config["alphabet"])) != config["classes"]:
        raise ValueError("its alphabet does not match its classes")
    with torch.device("meta"):
        found.bfn(config)
    return found


def network(model: Model, device: str) -> Any:
    with torch.device("meta"):
        bfn = family(model).bfn(model.config)
    return load_weights(bfn, {name: model.weights[name] for name in bfn.state_dict()}, device).eval()


def exact_network(model: Model, device: str) -> Any:
    return exact_form(network(model, device))


def receiver(model: Model, steps: int, device: str) -> tuple[Receiver, Chain]:
    return model.built(family).receiver(model.built(exact_network, device), steps, device)
