"""Finds models: shipped ones by name or id, others by path, and the pretrained files that lm pins."""

import functools
import importlib.util
import logging
import os
from pathlib import Path
from typing import Any

from bfnzip.codecs.lm.pins import Pretrained
from bfnzip.codecs.model import Model, read_facts
from bfnzip.compressor.limits import BLOCK_LIMIT
from bfnzip.errors import ModelError

SHIPPED = Path(__file__).parent.parent / "models"
ModelName = str | os.PathLike[str]
# The only source of downloads. Neither an archive nor a model file can name another.
LM_REPOSITORY, LM_REVISION = "HuggingFaceTB/SmolLM2-135M", "93efa2f097d58c2a74874c7e644dbc9b0cee75a2"
LM_FOLDER = "BFNZIP_LM_FOLDER"  # the environment variable that takes its place


@functools.cache
def catalogue() -> dict[str, dict[str, Any]]:
    """The facts of each shipped model, by name. Reads no weights."""
    facts = {}
    for path in sorted(SHIPPED.glob("*.safetensors")):
        with path.open("rb") as file:
            length = file.read(8)
            facts[path.stem] = read_facts(length + file.read(int.from_bytes(length, "little")))
    return facts


@functools.cache
def shipped(name: str) -> Model:
    return Model((SHIPPED / f"{name}.safetensors").read_bytes())


def load(name: ModelName) -> Model:
    """A shipped model by its name, or any model by its path."""
    if isinstance(name, str) and name in catalogue():
        return shipped(name)
    path = Path(name)
    if not path.is_file():
        raise ModelError(f"{name} is neither a model file nor a shipped model ({', '.join(catalogue())})")
    if path.stat().st_size > BLOCK_LIMIT:
        raise ModelError(f"{name} is over the limit of {BLOCK_LIMIT:,} bytes for a model file")
    return Model(path.read_bytes())


def shipped_by_id(codec: str, model_id: bytes) -> Model | None:
    """Also finds the models that earlier releases shipped."""
    for name, facts in catalogue().items():
        if facts["codec"] == codec and (model := shipped(name)).id == model_id:
            return model
    for path in SHIPPED.glob(f"retired/*.{model_id.hex()}.safetensors"):
        if (model := shipped(f"retired/{path.stem}")).id == model_id:
            return model
    return None


def with_pretrained(model: Model) -> Model:
    """An lm model with its pretrained files, which are read on first use."""
    return model.built(Pretrained, pretrained_file)


def check_lm_extra() -> None:
    if not all(map(importlib.util.find_spec, ("huggingface_hub", "tokenizers"))):
        raise ModelError("the codec lm, which level best uses on text, needs: pip install 'bfnzip[lm]'")


def pretrained_file(name: str) -> bytes:
    """From the user's folder if there is one, else from the Hugging Face cache, downloading if need be."""
    if folder := os.environ.get(LM_FOLDER):
        if not Path(folder, name).is_file():
            raise ModelError(f"{LM_FOLDER} is {folder}, which holds no {name}")
        return Path(folder, name).read_bytes()
    import huggingface_hub as hub

    path = hub.try_to_load_from_cache(LM_REPOSITORY, name, revision=LM_REVISION)
    if not isinstance(path, str):
        logging.getLogger("bfnzip").warning(
            "downloading %s of %s from Hugging Face, once (271 MB in all)", name, LM_REPOSITORY
        )
        try:
            path = hub.hf_hub_download(LM_REPOSITORY, name, revision=LM_REVISION)
        except Exception as error:  # the hub's client and its HTTP library have no common base
            raise ModelError(
                f"cannot download {name} of {LM_REPOSITORY}; set {LM_FOLDER} to a copy's folder ({error})"
            ) from error
    return Path(path).read_bytes()
