"""The image codec, and the uncompressed image files that lead to it."""

import io
import math
import struct

import numpy as np
import pytest
import torch
from damage import check_flipped_bits_are_caught
from helpers import npy, photo, round_trip
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import bfnzip
from bfnzip.codecs.flows.image import canvas, codec, mixture, wavefront
from bfnzip.codecs.flows.image.design import CANDIDATES, OUTPUTS
from bfnzip.codecs.job import Job
from bfnzip.codecs.kernels import aligned, kernel
from bfnzip.codecs.pixels import Pixels
from bfnzip.compressor import store
from bfnzip.training import image_recipes, image_study

LEVELS = ["fast", "default", "best"]


def size(pixels, model="image-flow", threads=1):
    model, job = store.shipped(model), Job(threads=threads)
    data = codec.encode([pixels], model, job)
    (back,) = codec.decode(data, [pixels.shape], model, job)
    assert back.shape == pixels.shape
    assert np.array_equal(back.samples, pixels.samples)
    return len(data)


def saved(image, format):
    image.save(file := io.BytesIO(), format)
    return file.getvalue()


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 35), st.integers(1, 35), st.integers(1, 4)),
    st.integers(1, 16),
    st.sampled_from(["noise", "extremes", "flat", "photo"]),
    st.sampled_from(["image-fast", "image-flow", "image-best", "cifar10-flow"]),
)
def test_any_pixels_come_back(shape, depth, kind, model):
    rng, top = np.random.default_rng(0), 2**depth - 1
    samples = {
        "noise": rng.integers(top + 1, size=shape),
        "extremes": rng.choice([0, top], shape),
        "flat": np.full(shape, top // 3),
        "photo": np.broadcast_to(photo(*shape[1:], depth), shape),
    }[kind]
    size(Pixels(samples.astype("u1" if depth <= 8 else "u2"), depth), model)


@pytest.mark.parametrize("shape", [(1, 5000, 1), (5000, 2, 3)])
def test_thin_images_come_back(shape):
    assert size(Pixels(photo(*shape)[None], 8)) < 0.7 * math.prod(shape)


def test_large_images_are_cut_into_streams_whatever_the_threads(monkeypatch):
    pixels = Pixels(photo(131, 150, 3)[None], 8)
    whole = size(pixels)
    for module in (canvas, codec):
        monkeypatch.setattr(module, "STREAM_PIXELS", 4000)
    assert whole < size(pixels) == size(pixels, threads=3) < 1.1 * whole


def test_every_level_beats_png_and_codes_at_its_likelihood():
    image = photo(120, 120, 3)
    for level in LEVELS:
        found = round_trip(saved(Image.fromarray(image), "PPM"), level=level)
        assert found.archive_bytes < 0.8 * len(saved(Image.fromarray(image), "PNG"))
        (coding,) = (coding for coding in found.codings if coding.codec == "image")
        (exact,) = image_study.evaluate(store.shipped(coding.model), [Pixels(image[None], 8)], Job(), 2, 0)
        assert coding.output_bytes == pytest.approx(exact.nats * image.size / math.log(256), rel=0.001)


def test_unused_values_and_repeats_cost_little():
    coarse = photo(150, 150, 3) // 3
    wasted = coarse.size * math.log(3, 256)  # by a codec that never notices the gaps
    assert size(Pixels(coarse[None] * 3, 8)) < size(Pixels(coarse[None], 8)) + wasted / 2
    assert size(Pixels(coarse[None].astype("u2") * 771, 16)) < 1.05 * size(Pixels(coarse[None], 8))
    glyph = np.random.default_rng(0).choice(np.array([0, 90, 255], np.uint8), (1, 15, 15, 1))
    assert size(Pixels(np.tile(glyph, (1, 12, 12, 1)), 8)) < 15 * 15 * 144 * math.log(3, 256) / 8


def test_learning_while_coding_follows_the_gradient_of_the_training_loss():
    @kernel
    def differentiate(base, front, outputs):
        mixture.shape(base, front, outputs)
        mixture.differentiate(base, front, outputs)

    rng, front = np.random.default_rng(0), wavefront.new_wavefront(np.zeros((16, 32, 4), np.int32), 9)
    front.now[wavefront.SPAN], span = 16, len(front.lanes)
    front.facts[:] = rng.integers(-1, 10, front.facts.shape)
    prediction, scale, value = front.facts[:3] = rng.uniform(3, 6, span), [2] * span, np.arange(span) % 10
    candidates = front.facts[wavefront.FIRST_CANDIDATE :][:CANDIDATES]
    hits = np.where(candidates < 0, -1, candidates == value)
    targets = np.vstack([(value - prediction) / scale, 1 / np.array(scale), value == 0, value == 9, hits])
    outputs = aligned(OUTPUTS, span)
    outputs += rng.normal(0, 0.3, outputs.shape)
    leaves = torch.tensor(outputs, requires_grad=True)
    (-image_recipes.log_likelihood(leaves, torch.tensor(targets)).sum()).backward()
    differentiate(mixture.new_mixture(span), front, outputs)
    np.testing.assert_allclose(outputs[:, :16], leaves.grad[:, :16], atol=2e-4)


RGB, GRAY, DEEP = photo(37, 45, 3), photo(37, 45, 1)[..., 0], photo(37, 45, 3, 16)
PAM = (
    b"P7\nWIDTH 45\nHEIGHT 37\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\n" + photo(37, 45, 4).tobytes()
)
FILES = {
    "pbm": saved(Image.fromarray(photo(148, 180, 1)[..., 0] > 120), "PPM"),
    "pgm": saved(Image.fromarray(GRAY), "PPM"),
    "ppm with comments": b"P6 # made by\n# a tool\n45\t37\n255\n" + RGB.tobytes(),
    "ppm with crlf": b"P6\r\n45 37\r\n255\r\n" + RGB.tobytes(),
    "16-bit ppm": b"P6 45 37 65535\n" + DEEP.astype(">u2").tobytes(),
    "truncated ppm": b"P6 45 99 255\n" + RGB.tobytes()[:-7],
    "pam and more": PAM + b"trailing bytes",
    "two pams": PAM + PAM,
    "bmp": saved(Image.fromarray(RGB), "BMP"),
    "bmp with alpha": saved(Image.fromarray(photo(37, 45, 4)), "BMP"),
    "palette bmp": saved(Image.fromarray(photo(90, 90, 3)).quantize(16), "BMP"),
    "idx": struct.pack(">4I", 0x803, 3, 37, 45) + GRAY.tobytes() * 3,
    "npy": npy(RGB),
    "npy in fortran order": npy(np.asfortranarray(RGB)),
    "big-endian npy": npy(DEEP.astype(">u2")),
    "planar npy stack": npy(np.stack([RGB.transpose(2, 0, 1)] * 2)),
}


@pytest.mark.parametrize("name", FILES)
def test_image_files_reach_the_image_codec(name):
    found = round_trip(FILES[name])
    assert max(found.codings, key=lambda coding: coding.input_bytes).model == "image-flow"
    assert found.archive_bytes < 0.85 * len(FILES[name])


@given(st.sampled_from(list(FILES)), st.lists(st.tuples(st.integers(0, 80), st.integers(0, 255)), max_size=3))
def test_files_with_broken_headers_come_back(name, changes):
    data = bytearray(FILES[name])
    for at, value in changes:
        data[at] = value
    assert round_trip(bytes(data), level="fast").archive_bytes <= 1.001 * len(data) + 32


def test_an_image_model_refuses_text():
    with pytest.raises(bfnzip.InputError, match="image-flow cannot represent"):
        bfnzip.compress(b"some text" * 20, model="image-flow")


@pytest.mark.parametrize("name", ["pam and more", "16-bit ppm", "palette bmp"])
def test_flipped_bits_are_caught(name):
    check_flipped_bits_are_caught(FILES[name], 40)
