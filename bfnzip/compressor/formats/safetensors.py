"""safetensors files: a JSON header, and then the tensors that it lists."""

import json
import math
from collections.abc import Iterator

import numpy as np

from bfnzip.compressor.formats import records
from bfnzip.compressor.formats.piece import Piece
from bfnzip.compressor.source import Source

DTYPES = {
    **{f"{sign}{8 * size}": f"<{sign.lower()}{size}" for sign in "UI" for size in (1, 2, 4, 8)},
    **{"F16": "<f2", "F32": "<f4", "F64": "<f8", "BF16": "V2", "C64": "<c8"},
}  # any other type, such as BOOL or an 8-bit float, is taken as U8
join = records.join


def split(source: Source) -> Iterator[Piece]:
    length = int.from_bytes(source.peek(8), "little")
    try:
        listed = dict(json.loads(source.peek(length, 8)))
    except RecursionError:
        return
    listed.pop("__metadata__", None)
    done = -8 - length
    for tensor in sorted(listed.values(), key=lambda tensor: tensor["data_offsets"]):
        (start, end), sides = tensor["data_offsets"], tensor["shape"]
        if not all(type(number) is int for number in (start, end, *sides)) or start < max(done, 0):
            return
        dtype = np.dtype(DTYPES.get(tensor["dtype"], "u1"))
        if math.prod(sides) * dtype.itemsize != end - start:  # such as floats of four bits
            dtype, sides = np.dtype("u1"), [end - start]
        yield from records.split(source, start - done, sides, records.fields_of(dtype))
        done = end
