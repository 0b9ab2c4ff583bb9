"""encode_tensor and decode_tensor. The archive of an array holds the .npy file of it.

What that file's header cannot say, such as that it was a torch tensor, is a comment in the header.
"""

import ast
import importlib
import io
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from bfnzip.compressor import stream
from bfnzip.compressor.api import reader_of
from bfnzip.compressor.formats.npy import LONGEST_HEADER, Header
from bfnzip.compressor.limits import MIB
from bfnzip.compressor.options import CompressOptions, DecompressOptions
from bfnzip.compressor.source import Source
from bfnzip.errors import ArchiveError, InputError

TORCH, ML_DTYPES, NUMPY = "torch", "ml_dtypes", "numpy"


def encode_tensor(tensor: Any, **options: Any) -> bytes:
    """The archive of a numpy array or a torch tensor. The options are those of `compress`."""
    torch = sys.modules.get(TORCH)
    array, note = _from_torch(tensor, torch) if torch and torch.is_tensor(tensor) else _from_numpy(tensor)
    header = Header(array.dtype, array.shape, bool(array.flags.fnc), note).to_bytes()
    if len(header) > LONGEST_HEADER:
        raise InputError(f"the description of the dtype is over the limit of {LONGEST_HEADER:,} bytes")
    chunks, archive = _chunks(header, array.T if array.flags.fnc else array), io.BytesIO()
    archive.writelines(stream.encode(Source(lambda _: next(chunks, b"")), CompressOptions(**options)))
    return archive.getvalue()


def decode_tensor(archive: bytes, **options: Any) -> Any:
    """The array or CPU tensor that was encoded, or that a compressed .npy file holds.

    The options are those of `decompress`.
    """
    blocks = stream.decode(reader_of(archive).read, DecompressOptions(**options))
    content = bytearray(next(blocks))
    try:
        header, size = Header.read(lambda count: bytes(content[:count]))
        for block in blocks:  # memory follows the bytes that exist, and not the shape that is claimed
            content += block
        if len(content) - size != math.prod(header.shape) * header.dtype.itemsize:
            raise ValueError("its length does not fit its shape")
        array = np.ndarray(header.shape, header.dtype, content, size, order="F" if header.fortran else "C")
        return _restored(array, header.note)
    except (RuntimeError, SyntaxError, TypeError, ValueError) as error:
        raise ArchiveError(f"the archive does not hold one array: {error}") from error


def _chunks(header: bytes, array: np.ndarray) -> Iterator[bytes]:
    """A few elements at a time, so that a memory map or a strided view is never copied whole."""
    yield header
    if array.nbytes:
        raw = array.view(f"V{array.itemsize}")  # a copy of records would leave their padding out
        step = max(MIB // array.itemsize, 1)
        for chunk in np.nditer(raw, ["external_loop", "buffered"], order="C", buffersize=step):
            assert isinstance(chunk, np.ndarray)
            yield chunk.tobytes()


def _from_numpy(tensor: Any) -> tuple[np.ndarray, str]:
    """An array whose dtype a .npy header can hold, and the note that restores the true one."""
    if isinstance(tensor, np.ma.MaskedArray):
        raise InputError("a masked array would lose its mask; encode its data and its mask apart")
    try:
        array = np.asarray(tensor)
    except ValueError as error:
        raise InputError(f"it is not an array: {error}") from error
    dtype, raw = array.dtype, f"V{array.itemsize}"
    if dtype.hasobject:
        raise InputError(f"an array of Python objects (dtype {dtype}) has no fixed bits to encode")
    if dtype.type.__module__ == ML_DTYPES and dtype.isnative:
        return array.view(
            raw if dtype.name == "bfloat16" else f"u{array.itemsize}"
        ), f"{ML_DTYPES}.{dtype.name}"
    try:
        if dtype.descr and descr_to_dtype(dtype_to_descr(dtype)) == dtype:
            return array, ""
    except (TypeError, ValueError):
        pass
    # Such as fields that are out of order, as indexing by a list of names leaves them.
    note = f"{NUMPY}." + str(dtype).encode("ascii", "backslashreplace").decode()
    try:
        if _restored(np.empty(0, raw), note).dtype == dtype:
            return array.view(raw), note
    except (TypeError, ValueError, SyntaxError):
        pass
    raise InputError(f"the dtype {dtype} cannot be described; view the array as integers")


def _from_torch(tensor: Any, torch: Any) -> tuple[np.ndarray, str]:
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_meta or tensor.is_nested:
        raise InputError("only dense tensors that hold their values can be encoded")
    tensor = tensor.detach().cpu().resolve_conj().resolve_neg()
    try:
        return tensor.numpy(), TORCH
    except TypeError:  # numpy lacks the dtype
        array = tensor.view(getattr(torch, f"uint{8 * tensor.element_size()}")).numpy()
        return array.view("V2") if tensor.dtype == torch.bfloat16 else array, str(tensor.dtype)


def _restored(array: np.ndarray, note: str) -> Any:
    library, _, name = note.partition(".")
    if library not in (TORCH, ML_DTYPES, NUMPY):
        return array
    try:
        module = importlib.import_module(library)
    except ImportError as error:
        raise InputError(f"the array is of the type {note}, which needs: pip install {library}") from error
    if library == TORCH and not name:
        return module.from_numpy(array)
    dtype: Any = np.dtype(ast.literal_eval(name)) if library == NUMPY else vars(module).get(name)
    is_plain = library == TORCH and isinstance(dtype, module.dtype) and not name.startswith("q")
    if is_plain and dtype.itemsize == array.itemsize:  # a view as a quantised type would crash torch
        return module.from_numpy(array.view(f"u{array.itemsize}")).view(dtype)
    if library == TORCH or dtype is None or np.dtype(dtype).itemsize != array.itemsize:
        raise ValueError(f"the type {note} is unknown, or of another size")
    return array.view(dtype)  # numpy refuses a view as objects
