"""Any bytes as tokens, and back. Only an encoder runs the tokenizer."""

import json
import re

import numpy as np
import tokenizers

GROUP = 256  # a token is coded as its group, then its place there
PASSAGE = 2**16  # characters tokenised at once

# Byte-level tokenizers spell a printable byte as itself, and the others, in order, from U+0100 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_UNSPELL = {256 + i: byte for i, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))}


class Vocabulary:
    """The tokenizer's tokens, then one for each byte that it lacks, then copies to fill the last group."""

    def __init__(self, description: bytes) -> None:
        self._description = description.decode()
        numbers = json.loads(description)["model"]["vocab"]
        self.pieces = [
            name.translate(_UNSPELL).encode("latin-1") for name in sorted(numbers, key=numbers.get)
        ]
        self.rows = list(range(len(self.pieces)))  # of the embedding
        single = {piece[0]: token for token, piece in enumerate(self.pieces) if len(piece) == 1}
        lacking = [byte for byte in range(256) if byte not in single]
        stand_in = single[min(single)]  # a control character, which the model thinks as unlikely as they are
        for byte in lacking + [0] * (-(len(self.pieces) + len(lacking)) % GROUP):
            single.setdefault(byte, len(self.pieces))
            self.pieces.append(bytes([byte]))
            self.rows.append(stand_in)
        self._single, self.lengths = single, np.array([len(piece) for piece in self.pieces])
        # Invalid UTF-8 arrives as surrogates.
        odd = "".join(f"\\x{byte:02x}" for byte in lacking if byte < 128)
        self._runs = re.compile(f"[{odd}\udc80-\udcff]+|([^{odd}\udc80-\udcff]{{1,{PASSAGE}}})")

    def split(self, data: bytes) -> np.ndarray:
        """Tokens whose pieces join to `data`. What the tokenizer would change goes a byte at a time."""
        tokenizer, tokens = tokenizers.Tokenizer.from_str(self._description).compile(), list[int]()
        for run in self._runs.finditer(data.decode(errors="surrogateescape")):
            original = run[0].encode(errors="surrogateescape")
            found = tokenizer.encode(run[0], encode_special_tokens=True).ids if run[1] else []
            known = max(found, default=0) < len(self.pieces)
            tokens += found if known and self.join(found) == original else [self._single[b] for b in original]
        return np.array(tokens, np.int32)

    def join(self, tokens: list[int]) -> bytes:
        return b"".join(self.pieces[token] for token in tokens)
