"""Text in a model's small alphabet, such as text8's."""

import codecs
import re

import numpy as np


def checked(alphabet: str) -> str:
    if not isinstance(alphabet, str) or not 2 <= len(set(alphabet.encode("latin-1"))) == len(alphabet):
        raise ValueError("its alphabet is too short or repeats a letter")
    return alphabet


def body(text: bytes) -> tuple[int, int]:
    """Where the text starts and ends, inside the byte-order mark and final line ends that editors add."""
    start = len(codecs.BOM_UTF8) * text.startswith(codecs.BOM_UTF8)
    return start, max(len(text.rstrip(b"\r\n")), start)


def refusal(text: bytes, alphabet: str) -> str | None:
    if stranger := re.compile(b"[^%s]" % re.escape(alphabet.encode("latin-1"))).search(text, *body(text)):
        return f"it has the byte {stranger[0]!r}, and the model knows only {alphabet!r}"
    return None


def to_classes(text: bytes, alphabet: str) -> np.ndarray:
    table = bytes.maketrans(alphabet.encode("latin-1"), bytes(range(len(alphabet))))
    return np.frombuffer(text.translate(table), np.uint8)


def to_text(classes: np.ndarray, alphabet: str) -> bytes:
    return np.frombuffer(alphabet.encode("latin-1"), np.uint8)[classes].tobytes()
