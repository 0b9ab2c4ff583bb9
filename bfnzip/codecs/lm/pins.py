"""An lm model file holds settings, and the hashes of a pretrained model's files in place of weights."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bfnzip.codecs.model import Model
from bfnzip.errors import ModelError

FILES = ("config.json", "tokenizer.json", "model.safetensors")
SETTINGS = {
    "window": 2048,  # tokens that the transformer sees
    "lane_tokens": 1024,  # n lanes need n squared times this many tokens
    "rates": {"dense": 0.08, "boost": 0.12, "settling": 1, "smoothing": 0.5},
}


def _digest(content: bytes) -> np.ndarray:
    return np.frombuffer(hashlib.sha256(content).digest(), np.uint8)


def pin(name: str, read: Callable[[str], bytes], settings: Mapping[str, Any] = SETTINGS) -> Model:
    """The model for the Llama checkpoint whose FILES `read` gives."""
    return Model.create(name, "lm", settings, {file: _digest(read(file)) for file in FILES}, {})


class Pretrained(Model):
    """An lm model, with a way to get the files that it pins."""

    def __init__(self, model: Model, read: Callable[[str], bytes]) -> None:
        super().__init__(model.content)
        self._read = read

    def file(self, name: str) -> bytes:
        content = self._read(name)
        if not np.array_equal(_digest(content), self.weights[name]):
            raise ModelError(f"{name} is not the file that model {self.name} pins: its SHA-256 differs")
        return content
