"""bfnzip: learned lossless compression with Bayesian Flow Networks and discrete flows."""

from bfnzip.compressor.api import compress, decompress, open
from bfnzip.compressor.tensors import decode_tensor, encode_tensor
from bfnzip.errors import ArchiveError, BfnzipError, InputError, ModelError

__all__ = [
    "ArchiveError",
    "BfnzipError",
    "InputError",
    "ModelError",
    "compress",
    "decode_tensor",
    "decompress",
    "encode_tensor",
    "open",
]
