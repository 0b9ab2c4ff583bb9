"""The Zarr 3 codec "bfnzip". Give it to `zarr.create_array` as the serializer; readers need no import."""

import asyncio
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from zarr.abc.codec import ArrayBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer
from zarr.core.common import JSON, parse_named_configuration

from bfnzip.compressor.formats.npy import LONGEST_HEADER
from bfnzip.compressor.options import CompressOptions
from bfnzip.compressor.tensors import decode_tensor, encode_tensor
from bfnzip.errors import ArchiveError, InputError

NAME = "bfnzip"


@dataclass(frozen=True)
class BfnzipCodec(ArrayBytesCodec):
    """A chunk is an archive from `encode_tensor`. Zarr runs chunks side by side, so each has one thread."""

    is_fixed_size = False
    level: str = "default"

    def __post_init__(self) -> None:
        CompressOptions(level=self.level)

    @classmethod
    def from_dict(cls, data: dict[str, JSON]) -> Self:
        settings: Any = parse_named_configuration(data, NAME, require_configuration=False)[1] or {}
        return cls(**settings)

    def to_dict(self) -> dict[str, JSON]:
        return {"name": NAME, "configuration": {"level": self.level}}

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> Self:
        if (dtype := array_spec.dtype.to_native_dtype()).hasobject:
            raise InputError(f"the codec {NAME} takes only fixed-size types, not {dtype}")
        return self

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError  # as Zarr asks of a codec whose sizes vary

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        array = np.asarray(chunk_data.as_numpy_array(), chunk_spec.dtype.to_native_dtype(), order="C")
        archive = await asyncio.to_thread(encode_tensor, array, level=self.level, jobs=1)
        return chunk_spec.prototype.buffer.from_bytes(archive)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        dtype = chunk_spec.dtype.to_native_dtype()
        most = math.prod(chunk_spec.shape) * dtype.itemsize + LONGEST_HEADER
        array = await asyncio.to_thread(decode_tensor, chunk_data.to_bytes(), max_size=most, jobs=1)
        # Zarr 3 metadata holds no byte order, so a chunk may have been written in the other one.
        fits = isinstance(array, np.ndarray) and np.can_cast(array.dtype, dtype, "equiv")
        if not fits or array.shape != chunk_spec.shape:
            raise ArchiveError(f"a chunk holds {array.dtype} {array.shape}, not {dtype} {chunk_spec.shape}")
        return chunk_spec.prototype.nd_buffer.from_numpy_array(array.astype(dtype, copy=False))
