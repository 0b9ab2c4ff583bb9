"""File types. Each is a module that follows `piece.Format`, and a line in FORMATS."""

import importlib
import re
from typing import NamedTuple, cast

from bfnzip.compressor.formats.piece import Format

SIGNATURE_BYTES = 512


class FileType(NamedTuple):
    name: str  # also its module's name
    signature: bytes  # a regular expression for the first bytes; the module is imported only on a match

    @property
    def format(self) -> Format:
        return cast(Format, importlib.import_module(f"{__name__}.{self.name}"))

    def matches(self, head: bytes) -> bool:
        return re.match(self.signature, head, re.DOTALL) is not None


# Archives hold these numbers.
FORMATS = {
    1: FileType("idx", rb"\0\0\x08[\x03\x04]"),
    2: FileType("npy", rb"\x93NUMPY"),
    3: FileType("pnm", rb"P[4-7][\s#]"),
    4: FileType("bmp", rb"BM.{12}[\x0c\x28\x34\x38\x6c\x7c]\0\0\0"),
    5: FileType("png", rb"\x89PNG\r\n\x1a\n"),
    6: FileType("gzip", rb"\x1f\x8b\x08"),
    7: FileType("zip", rb"(PK\x07\x08|PK00)?PK\x03\x04"),
    8: FileType("tar", rb"[^\0].{147}[ 0-7]{6}[\0 0-7][\0 ]"),  # by its checksum, as old ones have no magic
    9: FileType("tiff", rb"II[*+]\0|MM\0[*+]"),
    10: FileType("jpeg", rb"\xff\xd8\xff"),
    11: FileType("safetensors", rb"...[\0-\x05]\0\0\0\0\{[\s\"}]"),
    12: FileType("wav", rb"RIFF....WAVE"),
    13: FileType("xyz", rb"(\xef\xbb\xbf|([^\0\r\n]*+(\r\n?+|\n)){1,8})?[ \t]*\d{1,9}[ \t]*[\r\n]"),
    14: FileType(
        "sdf", rb"([^\r\n]*+(\r\n?+|\n)){1,12}(M  V30|([ \t]*+-?\d{1,9}\.\d{1,9}){3}[ \t]+[A-Za-z*])"
    ),
    15: FileType(
        "pdb",
        rb"(\xef\xbb\xbf|[^\0]*[\r\n])?(HEADER|TITLE |COMPND|AUTHOR|REMARK|CRYST1|MODEL |ATOM  |HETATM)",
    ),
}
