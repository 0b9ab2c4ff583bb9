"""Makes the golden archives that are not there yet. Those called long- reach the layouts of large inputs."""

import gzip
import hashlib
import json
import re
import struct
import tempfile
import textwrap
from pathlib import Path

import numpy as np
import test_array_files
import test_format_fuzz
import test_images
import test_molecules
import test_tensors
import zopfli.gzip
from helpers import npy, photo, waves
from samples import chunk, picture, png, saved, tar, zipped
from test_bfn_coding import digits
from test_geobfn import ethanols, xyz
from test_mix import records
from zlib_ng import gzip_ng

import bfnzip
import golden
from bfnzip.codecs.model import Model
from bfnzip.compressor import container, store
from bfnzip.compressor.options import LEVELS

TEXT = (golden.FOLDER.parent.parent / "docs" / "bfn.md").read_bytes()
LETTERS = re.sub(rb"[^a-z]+", b" ", TEXT.lower())
NOISE = np.random.default_rng(0).bytes(2500)
MEMBERS = {
    "notes.txt": TEXT[:900],
    "empty": b"",
    "a/b.png": png(picture(12, 16)),
    "c.npy": npy(np.arange(99) ** 2),
}
GRIDS = (
    *("fortran", "big-endian integers", "bool", "complex", "nan payloads in decimals", "negative zero"),
    *("infinities", "denormals", "float extremes", "i8 extremes"),
)


def counting(size):
    return b"".join(b"%d\n" % number for number in range(size))[:size]


def drawing(height, width, channels):
    y, x = np.indices((height, width))[..., None]
    return ((y // 90 * 7 + x // 130 * 13 + (x % 97 == y % 89)) * np.arange(1, channels + 1)).astype(np.uint8)


def arrays(level):
    small = {name: test_tensors.AWKWARD[name][:2, :8, :20] for name in GRIDS}
    small |= {name: test_tensors.AWKWARD[name][:150] for name in ("datetime", "wide integers", "records")}
    square = waves(20, 20).round(2)
    small |= {"symmetric": square + square.T, "table": np.stack([waves(200).round(n) for n in range(3)], 1)}
    small |= {"grid": (waves(400) * 99).round() * 0.0173 + 5.5, "ranks": (waves(900) * 4).astype(int) ** 3}
    return b"".join(map(npy, small.values())), {"level": level}


def cases(own_model):
    molecules, tables = test_molecules.FILES, test_array_files.FILES
    text = TEXT[:1500] + "Grüße, 世界\r\n".encode() + b'{"a": [1, 2]},\n' * 9
    trajectory = xyz(
        [("OHH" * 9, waves(27, 3, seed=1) * 5 + step * waves(27, 3) / 99) for step in range(6)], 5
    )
    inks = np.random.default_rng(0).integers(256, size=(9, 3), dtype=np.uint8)
    return {
        "empty": (b"", {}),
        "stored": (NOISE[:99], {}),
        **{f"zstd-{level}": (text, {"codec": "zstd", "level": level}) for level in LEVELS},
        **{f"mix-{level}": (text, {"codec": "mix", "level": level}) for level in LEVELS},
        "mix-records": (records(150), {}),
        "mix-noise-and-repeats": (NOISE * 2 + TEXT[:99], {}),
        "lm-best": (textwrap.fill(TEXT[:900].decode(), 60).encode(), {"level": "best"}),
        "lm-any-bytes": (text[-300:] + b"\xff\x04<|endoftext|>", {"codec": "lm"}),
        "lm-lanes": (counting(4200), {"codec": "lm"}),
        **{f"image-{level}": (saved(photo(40, 50, 3), "PPM"), {"level": level}) for level in LEVELS},
        "image-gray-and-alpha": (png(photo(20, 30, 2)), {}),
        "image-alpha": (png(photo(20, 30, 4)), {}),
        "image-16-bit": (test_images.FILES["16-bit ppm"], {}),
        "image-sparse-levels": (npy(photo(30, 40, 3, 4).astype("u2") * 999), {}),
        "image-few-colours": (saved(inks[drawing(100, 140, 1)[..., 0] % 9], "PPM"), {"level": "best"}),
        "cifar10-flow": (npy(np.stack([photo(32, 32, 3)] * 2)), {"model": "cifar10-flow"}),
        **{f"tensor-{level}": arrays(level) for level in LEVELS},
        **{f"molecule-{level}": (molecules["v2000"], {"level": level}) for level in LEVELS},
        "molecule-trajectory": (trajectory, {}),
        "text8-flow": (LETTERS[:40] + b"\n", {"codec": "flow"}),
        "text8-bipartite": (LETTERS[:1500], {"codec": "flow", "level": "fast"}),
        "text8-bfn": (LETTERS[:1500], {"codec": "bfn", "steps": 3}),
        "mnist-bfn": (npy(digits(64)), {"codec": "bfn", "steps": 3}),
        "cifar10-bfn": (
            npy(np.stack([photo(32, 32, 3) ^ n for n in range(4)])),
            {"codec": "bfn", "steps": 3},
        ),
        "photo-bfn": (npy(photo(75, 75, 4)), {"codec": "bfn", "steps": 3}),
        "qm9-bfn": (xyz(ethanols(3)), {"codec": "bfn", "steps": 3}),
        "own-model": (saved(photo(20, 20, 3), "PPM"), {"model": own_model}),
        "file-idx": (struct.pack(">4I", 0x803, 3, 20, 20) + photo(20, 20, 1).tobytes() * 3, {}),
        "file-pbm": (saved(picture(60, 70, 1, 1)[..., 0] > 0, "PPM"), {}),
        "file-bmp": (test_images.FILES["palette bmp"], {}),
        "file-png": (png(picture(20, 24), after=chunk(b"tEXt", b"Title\0A picture")), {}),
        **{
            f"file-{name.replace(' ', '-')}": (test_format_fuzz.SEEDS[name], {})
            for name in ("png interlaced", "png animated", "tiff", "tiff lzw", "tiff tiled")
        },
        "file-gzip": (b"".join(gzip.compress(TEXT[:2500], level, mtime=0) for level in (0, 1, 6, 9)), {}),
        "file-gzip-zlib-ng": (
            b"".join(gzip_ng.compress(TEXT[:2500], level, mtime=0) for level in (1, 6, 9)),
            {},
        ),
        "file-gzip-zopfli": (zopfli.gzip.compress(TEXT[:2500], numiterations=2), {}),
        "file-zip": (zipped(MEMBERS), {}),
        "file-zip64": (zipped(MEMBERS, 0, piped=True, zip64=True), {}),
        "file-tar-gz": (gzip.compress(tar(MEMBERS), mtime=0), {}),
        "file-jpeg": (saved(picture(64, 64), "JPEG", quality=95), {"jpeg": True}),
        "file-safetensors": (tables["safetensors"], {}),
        "file-wav": (tables["wav of 3 bytes"], {}),
        "file-xyz": (molecules["extended"], {}),
        "file-sdf-v3000": (molecules["v3000"], {}),
        "file-pdb": (molecules["pdb with anisou"], {}),
        "long-blocks": (bytes(2**24 + 9999), {"codec": "zstd", "level": "fast"}),
        "long-lanes": (counting(410_000), {"codec": "mix", "level": "fast"}),
        "long-photo": (npy(drawing(220, 260, 3) + photo(220, 260, 3) // 32), {}),
        "long-streams": (npy(drawing(1200, 1200, 1)), {"level": "fast"}),
        "long-chunks": (npy((np.arange(270_000) // 9 % 777).astype("i2") ** 2), {}),
        "long-text8": (LETTERS[:600], {"codec": "flow"}),
    }


def main():
    (golden.FOLDER / (version := f"v{container.VERSION}")).mkdir(exist_ok=True)
    shipped = store.shipped("image-fast")
    with tempfile.TemporaryDirectory() as folder:
        (own := Path(folder, "own")).write_bytes(
            Model.create("own", "image", shipped.config, shipped.weights, {}).content
        )
        for case, (data, options) in cases(own).items():
            if (name := f"{version}/{case}") not in golden.INDEX:
                (golden.FOLDER / f"{name}.bfz").write_bytes(bfnzip.compress(data, **options))
                kept = {key: value for key, value in options.items() if value != own}
                golden.INDEX[name] = {"sha256": hashlib.sha256(data).hexdigest(), "options": kept}
    lines = (f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in golden.INDEX.items())
    (golden.FOLDER / "index.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
