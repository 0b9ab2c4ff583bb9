"""Deflate streams (RFC 1951) as their content and a recipe that rebuilds them bit for bit.

`reader` finds a stream's blocks and tokens, and `writer` is its mirror. `recipe` walks over them, codes
only where they differ from what `replay` or `optimal` and `trees` predict from the content, and in the
other direction recovers them. `analyst` picks the encoder to predict by, from `profiles`. `segments` is
what file types use. No deflate library is involved, so a recipe means the same on every machine.
"""

from bfnzip.compressor.formats.deflate.analyst import Analyst
from bfnzip.compressor.formats.deflate.segments import GZIP, RAW, ZLIB, Segment, Unpacker, rebuild

__all__ = ["GZIP", "RAW", "ZLIB", "Analyst", "Segment", "Unpacker", "rebuild"]
