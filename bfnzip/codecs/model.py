"""A model: one safetensors file, identified by a hash of its content."""

import functools
import hashlib
import json
import threading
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


def bounded(name: str, value: Any, low: int, high: int) -> int:
    """A whole number from a model's config, for use inside `Model.built`."""
    if type(value) is not int or not low <= value <= high:
        raise ValueError(f"{name} must be from {low} to {high}")
    return value


def bounded_rate(name: str, value: Any) -> float:
    if not 0 <= value <= 1e6:
        raise ValueError(f"the rate {name} must be from 0 to a million")
    return float(value)


class Model:
    """Weights with their name, codec, architecture (`config`) and training facts.

    It is read-only, so threads may share it. Models of the same content are equal.
    """

    def __init__(self, content: bytes) -> None:
        try:
            self.weights = safetensors.numpy.load(content)
            facts = read_facts(content)
            self.name, self.codec = str(facts["name"]), str(facts["codec"])
            self.config: dict[str, Any] = dict(facts["config"])
            self.training: dict[str, Any] = dict(facts["training"])
        except (safetensors.SafetensorError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise ModelError(f"not a bfnzip model file ({error})") from error
        self.content = content
        self.id = hashlib.sha256(content).digest()[:ID_BYTES]
        self._built: dict[tuple[object, ...], Any] = {}
        self._building = threading.RLock()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.content == other.content

    def __hash__(self) -> int:
        return hash(self.id)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.content,)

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
        with self._building:
            if key not in self._built:
                try:
                    self._built[key] = build(self, *arguments)
                except (
                    ArithmeticError,
                    AttributeError,
                    LookupError,
                    RuntimeError,
                    TypeError,
                    ValueError,
                ) as error:
                    raise ModelError(
                        f"model {self.name} does not fit its own description ({error})"
                    ) from error
            return self._built[key]


@functools.lru_cache(4)
def _received(content: bytes) -> Model:
    """A worker gets a model with every task, and builds it once."""
    return Model(content)
