"""A Llama checkpoint in bfloat16, checked and rounded to 8 bits an output for the kernels."""

from collections.abc import Mapping, Sequence
from decimal import Context, Decimal
from typing import Any, NamedTuple

import numpy as np
import safetensors

from bfnzip.codecs.kernels import aligned
from bfnzip.codecs.lm.products import TILE, pack
from bfnzip.codecs.model import bounded
from bfnzip.codecs.simd import LANES


class Matrices(NamedTuple):
    """Several matrices of one shape, as `products` wants them."""

    tiles: np.ndarray
    units: np.ndarray


class Weights(NamedTuple):
    layers: int
    heads: int
    shared_heads: int  # of keys and values
    head_size: int
    window: int
    epsilon: float
    steps: np.ndarray  # the cosines, then the sines, of the angles that one position turns a head by
    embedding: np.ndarray  # the bits of bfloat16
    gains: np.ndarray  # of the norms, in order of use
    mixed: Matrices  # queries, keys and values
    attended: Matrices
    widened: Matrices  # gates, then what they gate
    narrowed: Matrices
    output: Matrices


def blank_matrices(count: int, outputs: int, inputs: int) -> Matrices:
    return Matrices(
        aligned(count, outputs // LANES, inputs // 2, TILE, dtype=np.int8), aligned(count, outputs)
    )


def floats(bits: np.ndarray) -> np.ndarray:
    """Of bfloat16."""
    return np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)


def _steps(base: float, head_size: int) -> np.ndarray:
    """By decimal powers and Taylor series, since the C library's functions differ between machines."""
    exact = Context(prec=30)
    powers = (exact.power(Decimal(base), exact.divide(-i, head_size)) for i in range(0, head_size, 2))
    angles = np.array([float(power) for power in powers])
    term, sums = np.ones_like(angles), np.zeros((2, len(angles)))
    for n in range(20):
        sums[n % 2] += -term if n & 2 else term
        term = term * angles / (n + 1)
    return sums.ravel()


def load(checkpoint: bytes, config: Mapping[str, Any], window: int, rows: Sequence[int]) -> Weights:
    """`config` is the checkpoint's own. `rows` gives the embedding's row for each of our tokens."""
    tensors = dict(safetensors.deserialize(checkpoint))

    def tensor(name: str, *shape: int) -> np.ndarray:
        found = tensors[f"model.{name}.weight"]
        if found["dtype"] != "BF16" or tuple(found["shape"]) != shape:
            raise ValueError(f"{name} must be bfloat16 of shape {shape}")
        return np.frombuffer(found["data"], "<u2").reshape(shape)

    def packed(matrices: Sequence[Sequence[np.ndarray]]) -> Matrices:
        """Each matrix is given as blocks of its outputs."""
        inputs = matrices[0][0].shape[1]
        out = blank_matrices(len(matrices), sum(map(len, matrices[0])), inputs)
        for blocks, tiles, units in zip(matrices, *out, strict=True):
            pack(floats(np.concatenate(blocks)), (tiles, units), np.empty((1, inputs), np.int16))
        return out

    def of_layers(inputs: int, module: str, **outputs: int) -> Matrices:
        names = [f"layers.{layer}.{module}" for layer in range(layers)]
        return packed([[tensor(f"{n}.{k}_proj", size, inputs) for k, size in outputs.items()] for n in names])

    layers, heads, shared, width, inner, vocabulary = (
        bounded(name, config[name], 1, 2**20)
        for name in (
            *("num_hidden_layers", "num_attention_heads", "num_key_value_heads"),
            *("hidden_size", "intermediate_size", "vocab_size"),
        )
    )
    if width % (heads * LANES) or inner % LANES or heads % shared or window % LANES or len(rows) % LANES:
        raise ValueError(f"the window and the sizes of heads and layers must be multiples of {LANES}")
    if not config["tie_word_embeddings"] or config.get("rope_scaling") or not config["rope_theta"] >= 1:
        raise ValueError("the embedding must be tied, and positions unscaled")
    size = width // heads
    embedding = tensor("embed_tokens", vocabulary, width).take(rows, 0)
    norms = [f"layers.{i}.{place}_layernorm" for i in range(layers) for place in ("input", "post_attention")]
    return Weights(
        *(layers, heads, shared, size, window, float(config["rms_norm_eps"])),
        _steps(config["rope_theta"], size),
        embedding,
        floats(np.stack([tensor(name, width) for name in [*norms, "norm"]])),
        of_layers(width, "self_attn", q=width, k=shared * size, v=shared * size),
        of_layers(width, "self_attn", o=width),
        of_layers(width, "mlp", gate=inner, up=inner),
        of_layers(inner, "mlp", down=width),
        packed([[embedding]]),
    )
