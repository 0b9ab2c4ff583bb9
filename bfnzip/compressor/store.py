"""Finds models: shipped ones by name or id, and others by path."""

import functools
import os
from pathlib import Path
from typing import Any

from bfnzip.codecs.model import Model, read_facts
from bfnzip.compressor.limits import BLOCK_LIMIT
from bfnzip.errors import ModelError

SHIPPED = Path(__file__).parent.parent / "models"
ModelName = str | os.PathLike[str]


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
    models = (shipped(name) for name, facts in catalogue().items() if facts["codec"] == codec)
    return next((model for model in models if model.id == model_id), None)
