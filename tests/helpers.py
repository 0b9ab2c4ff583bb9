"""What several test files need: inputs, the command line, and damaged archives."""

import io
import os
import pydoc_data.topics
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner

import bfnzip
from bfnzip.cli import cli
from bfnzip.compressor import container
from bfnzip.compressor.info import inspect

# Settings under which a process uses other vector instructions and thread counts than this one.
OTHER_MACHINE = {
    "ATEN_CPU_CAPABILITY": "default",
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "NUMBA_CPU_NAME": "generic",
    "NPY_DISABLE_CPU_FEATURES": " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", [])),
    "OMP_NUM_THREADS": "3",
}


def prose(size):
    """Real English: Python's own help texts."""
    return "\n".join(pydoc_data.topics.topics.values()).encode()[:size]


def text8(size):
    return re.sub(rb"[^a-z]+", b" ", prose(3 * size).lower())[:size]


def photo(height, width, channels, depth=8):
    """Smooth shading and a few edges that the channels share, under a little noise."""
    rng = np.random.default_rng(height * width)
    y, x = np.mgrid[:height, :width][..., None]
    light = 0.5 + 0.25 * np.sin(x / 17 + np.cos(y / 11)) + 0.15 * np.sign(np.sin((x + 2 * y) / 29))
    light = light + rng.normal(0, 0.006, light.shape)
    image = light * np.array([1, 0.9, 0.7, 0.8])[:channels] + rng.normal(0, 0.002, (height, width, channels))
    return (image.clip(0, 1) * (2**depth - 1)).round().astype("u1" if depth <= 8 else "u2")


def waves(*sides, seed=0):
    """Smooth along every axis, with a deviation of about 1, under noise of 0.01."""
    rng, values = np.random.default_rng(seed), np.zeros(sides)
    for _ in range(4):
        values += 0.7 * np.sin(
            sum(place * rng.uniform(0.02, 0.2) for place in np.indices(sides, sparse=True))
        )
    return values + rng.normal(0, 0.01, sides)


def examples(page, language):
    """The fenced blocks of a page of the manual."""
    text = (Path(__file__).parent.parent / "docs" / page).read_text("utf-8")
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def run(*arguments, input=b"", env=None, **options):
    """The command line, in a fresh process."""
    command = [sys.executable, "-m", "bfnzip", *map(str, arguments)]
    return subprocess.run(command, input=input, capture_output=True, env=os.environ | (env or {}), **options)


def invoke(*arguments):
    """The command line, in this process."""
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def info(archive):
    return inspect(io.BytesIO(archive).read)


def round_trip(data, **options):
    """Checks that `data` comes back, and gives what its archive holds."""
    archive = bfnzip.compress(data, **options)
    assert bfnzip.decompress(archive) == data
    return info(archive)


def frames(archive):
    return list(container.FrameReader(io.BytesIO(archive).read))


def with_payloads(archive, change):
    """With each payload changed and the CRCs repaired, as a faulty writer would leave it."""
    writer = container.FrameWriter()
    return b"".join(writer.frame(frame.kind, change(frame), frame.digest) for frame in frames(archive))


def with_payload(archive, payload):
    """A one-block archive with another payload."""
    assert len(frames(archive)) == 1
    return with_payloads(archive, lambda frame: payload)
