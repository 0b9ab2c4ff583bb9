"""Archives from each released format version, which every later release must open.

`index.json` has the SHA-256 of each one's original and the options that it was made with. Neither it nor an
archive may ever change. `python -m golden.add`, in the folder above, adds the cases that are new.
"""

import hashlib
import json
from pathlib import Path

import bfnzip

FOLDER = Path(__file__).parent
INDEX = json.loads((FOLDER / "index.json").read_text())
FROM_THE_HUB = [name for name in INDEX if "/lm-" in name]
OFFLINE = [name for name in INDEX if name not in FROM_THE_HUB]
SMALL = [name for name in OFFLINE if "/long-" not in name]


def archive(name):
    return (FOLDER / f"{name}.bfz").read_bytes()


def is_original(name, data):
    return hashlib.sha256(data).hexdigest() == INDEX[name]["sha256"]


def original(name, **options):
    data = bfnzip.decompress(archive(name), **options)
    assert is_original(name, data), name
    return data


def rewritten(name, data, **options):
    """The hash of the archive that today's encoder makes, which need not be the golden one."""
    return hashlib.sha256(bfnzip.compress(data, **INDEX[name]["options"], **options)).hexdigest()
