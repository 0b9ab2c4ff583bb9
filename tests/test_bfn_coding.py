"""The bits-back chain, and the codec on top of it with the shipped models."""

import struct

import numpy as np
import pytest
from damage import check_flipped_bits_are_caught
from helpers import npy, prose, round_trip, text8
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import bfnzip
from bfnzip.codecs.bfn.chain import Chain
from bfnzip.codecs.bfn.discrete_receiver import DiscreteReceiver
from bfnzip.codecs.bfn.plan import as_stack
from bfnzip.codecs.coder import Stack


def chain_for(prior, steps):
    evidence = np.log(prior, dtype=np.float32)
    receiver = DiscreteReceiver(len(prior), steps, lambda theta, progress: np.zeros_like(theta) + evidence)
    return receiver, Chain((1.5 * np.linspace(0, 1, steps + 1) ** 2).tolist(), variance=len(prior))


def push_and_pop(receiver, chain, x, lent):
    """Checks that the data and the borrowed bits both come back, and gives the net bits."""
    stack = Stack(as_stack(lent))
    before = stack.bits
    chain.encode(stack, receiver, x, 7, bool)
    net, stack = stack.bits - before, Stack(stack.to_bytes())
    assert np.array_equal(chain.decode(stack, receiver, np.zeros_like(x), 7, bool), x)
    assert stack.to_bytes() == as_stack(lent)
    return net


@given(st.integers(2, 9), st.integers(1, 12), st.integers(1, 40), st.binary(max_size=600), st.integers(0, 99))
def test_the_chain_is_undone_whatever_it_borrows(classes, steps, count, lent, seed):
    rng = np.random.default_rng(seed)
    chain = chain_for(rng.dirichlet(np.ones(classes)), steps)
    push_and_pop(*chain, rng.integers(classes, size=count, dtype=np.uint8), lent)


@pytest.mark.parametrize("steps", [1, 10, 25])
def test_the_exact_posterior_codes_at_the_entropy(steps):
    rng, prior = np.random.default_rng(0), np.array([0.6, 0.3, 0.1])
    x, (receiver, chain) = rng.choice(3, 20_000, p=prior).astype(np.uint8), chain_for(prior, steps)
    net = push_and_pop(receiver, chain, x, rng.bytes(int(chain.loan * 3 * len(x) / 7)))
    assert net == pytest.approx(-np.log2(prior[x]).sum(), rel=0.01)


def test_thousands_of_draws_a_variable_waste_next_to_nothing():
    rng, prior = np.random.default_rng(0), np.full(27, 1 / 27)
    stack, x = Stack(as_stack(rng.bytes(100_000))), rng.integers(27, size=2000, dtype=np.uint8)
    before = stack.bits
    receiver, chain = chain_for(prior, 100)
    chain.encode(stack, receiver, x, 7, bool)
    assert (stack.bits - before) / len(x) == pytest.approx(np.log2(27), abs=0.03)


def digits(count):
    images = [Image.new("1", (28, 28)) for _ in range(count)]
    for number, image in enumerate(images):
        ImageDraw.Draw(image).text((6 + number % 3, 0), str(number % 10), 1, font_size=23, stroke_width=0.5)
    return (np.array(images) & (np.random.default_rng(0).random((count, 28, 28)) < 0.8)).astype(np.uint8)


def bits_back(found):
    (coding,) = (coding for coding in found.codings if coding.codec == "bfn")
    return coding.bits_back


def test_text_is_mostly_bfn_coded_and_well_under_its_letter_entropy():
    coded = bits_back(round_trip(text8(8000), codec="bfn", steps=5))
    assert coded.steps == 5
    assert coded.share > 0.75
    assert 8 * coded.net_bytes / coded.coded_items < 3.7


@pytest.mark.parametrize("text", [b"", b"a", b"\n", b"\xef\xbb\xbf" + text8(1500) + b"\r\n", b" " * 900])
def test_short_and_saved_texts_come_back(text):
    round_trip(text, model="text8-bfn", steps=2)


@pytest.mark.parametrize(
    "pack",
    [
        lambda x: struct.pack(">4I", 0x803, *x.shape) + (x * 255).tobytes(),
        lambda x: npy(x.astype(bool)),
        lambda x: npy(x.reshape(-1, 784).astype(np.float32)),
    ],
)
def test_two_valued_images_are_bfn_coded(pack):
    assert bits_back(round_trip(pack(digits(100)), codec="bfn", steps=3)).coded_items > 10


@pytest.mark.parametrize(
    ("data", "model", "cause"),
    [
        (prose(500), "text8-bfn", "knows only"),
        (prose(500), "mnist-bfn", "28x28"),
        (npy(np.arange(7840).astype(np.uint8).reshape(10, 28, 28)), "mnist-bfn", "more than two values"),
        (npy(digits(10)[:, 1:]), "mnist-bfn", "27x28"),
    ],
    ids=range(4),
)
def test_what_a_model_cannot_represent_is_refused(data, model, cause):
    with pytest.raises(bfnzip.InputError, match=f"{model} cannot represent.*{cause}"):
        bfnzip.compress(data, model=model)


def test_flipped_bits_are_caught():
    check_flipped_bits_are_caught(text8(1500), 16, codec="bfn", steps=1)
