"""A model: one safetensors file, identified by a hash of its content."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from bfnzip.errors import ModelError

ID_BYTES = 4
T = TypeVar("T")


def read_facts(head: bytes) -> dict[str, Any]:
    """The metadata in a model file's header, which `head` must contain."""
    header = json.loads(head[8 : 8 + int.from_bytes(head[:8], "little")])
    return dict(json.loads(header["__metadata__"]["bfnzip"]))


class Model:
    """Weights with their name, codec, architecture (`config`) and training facts. Read-only."""

    def __init__(self, content: bytes) -> None:
        try:
            self.weights = safetensors.numpy.load(content)
            facts = read_facts(content)
            self.name, self.codec = str(facts["name"]), str(facts["codec"])
            self.config: dict[str, Any] = dict(facts["config"])
            self.training: dict[str, Any] = dict(facts["training"])
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"not a bfnzip model file ({error})") from error
        self.content = content
        self.id = hashlib.sha256(content).digest()[:ID_BYTES]
        self._built: dict[tuple[object, ...], Any] = {}

    @classmethod
    def create(
        cls,
        name: str,
        codec: str,
        config: Mapping[str, Any],
        weights: Mapping[str, np.ndarray],
        training: Mapping[str, Any],
    ) -> "Model":
        # One metadata key, because safetensors writes several in no fixed order.
        facts = json.dumps({"name": name, "codec": codec, "config": config, "training": training})
        return cls(safetensors.numpy.save(dict(weights), {"bfnzip": facts}))

    def built(self, build: Callable[..., T], *arguments: object) -> T:
        """`build(self, *arguments)`, computed once. The result is shared, so never change it."""
        key = (build, *arguments)
        if key not in self._built:
            try:
                self._built[key] = build(self, *arguments)
            except (KeyError, RuntimeError, TypeError, ValueError) as error:
                raise ModelError(f"model {self.name} does not fit its own description ({error})") from error
        return self._built[key]
