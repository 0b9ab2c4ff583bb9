"""Discrete flows are bijections, sum to one, learn, and code at their likelihood."""

import itertools
import math

import numpy as np
import pytest
import torch
from damage import check_flipped_bits_are_caught
from helpers import prose, round_trip, text8
from hypothesis import given
from hypothesis import strategies as st

import bfnzip
from bfnzip.codecs.coder import RangeReader, RangeWriter
from bfnzip.codecs.flows.sequence import codec
from bfnzip.codecs.flows.sequence.flow import DiscreteFlow
from bfnzip.codecs.flows.sequence.transform import LocationScale, one_hot
from bfnzip.codecs.job import Job
from bfnzip.codecs.layers import exact_form
from bfnzip.compressor import store
from bfnzip.training import sequence_study
from bfnzip.training.coders import Sampler

SIZES = {"width": 8, "dilations": [1, 2], "period": 3}
BASES = [
    {"kind": "factorised", "period": 2},
    {"kind": "autoregressive", "grams": [7, 11], "gram_size": 2, **SIZES},
]
LAYERS = [
    {"kind": "autoregressive", "scaled": True, **SIZES},
    {"kind": "autoregressive", "reverse": True, **SIZES},
    {"kind": "bipartite", "first": 0, "scaled": True, **SIZES},
    {"kind": "bipartite", "first": 2, "stride": 3, **SIZES},
]


def random_flow(classes, base, layers, given=0):
    torch.manual_seed(0)
    flow = DiscreteFlow(classes, base, layers, given)
    for weight in flow.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    return flow.requires_grad_(False)


@given(st.integers(2, 30))
def test_the_transform_is_a_permutation_for_every_location_and_scale(classes):
    transform = LocationScale(classes, scaled=True)
    logits, x = torch.randn(50, 1, transform.logits), torch.arange(classes).expand(50, -1)
    y = transform.to_data(x, logits)
    assert torch.equal(y.sort().values, x)
    assert torch.equal(transform.to_base(y, logits), x)


def test_two_classes_give_xor():
    mu, x = torch.tensor([[0, 0, 1, 1], [0, 1, 0, 1]])
    logits = torch.cat([one_hot(mu, 2), torch.zeros(4, 1)], 1)
    assert torch.equal(LocationScale(2, scaled=True).to_data(x, logits), mu ^ x)


def test_straight_through_gradients_are_those_of_the_full_one_hot_product():
    torch.manual_seed(0)
    transform, target = LocationScale(10, scaled=True), torch.randn(6, 10)
    y, logits = one_hot(torch.randint(10, (6,)), 10).requires_grad_(), torch.randn(6, 14, requires_grad=True)
    table = torch.zeros(10, 10, 4, 10)
    for x, mu, (s, sigma) in itertools.product(range(10), range(10), enumerate([1, 3, 7, 9])):
        table[(mu + sigma * x) % 10, mu, s, x] = 1
    softs = (part.softmax(1) for part in logits.tensor_split([10], 1))
    hard = (one_hot(soft.argmax(1), soft.shape[1]) + soft - soft.detach() for soft in softs)
    expected, found = (
        torch.einsum("ymsx,by,bm,bs->bx", table, y, *hard),
        transform.straight_through(y, logits),
    )
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad((x * target).sum(), [y, logits]) for x in (found, expected))
    )


@pytest.mark.parametrize("base", BASES)
def test_probabilities_sum_to_one_and_samples_follow_them(base):
    flow, every = random_flow(3, base, LAYERS), torch.tensor(list(itertools.product(range(3), repeat=4)))
    assert not torch.equal(flow.to_base(every), every)
    probabilities = (-flow(every)[0]).exp()
    assert probabilities.sum() == pytest.approx(1, abs=1e-4)
    drawn = flow.code(Sampler(0), torch.zeros(30_000, 4, dtype=torch.long)) @ 3 ** torch.arange(3, -1, -1)
    np.testing.assert_allclose(drawn.bincount(minlength=81) / len(drawn), probabilities, atol=0.012)


@given(
    st.integers(2, 12),
    st.sampled_from(BASES),
    st.lists(st.sampled_from(LAYERS), max_size=3),
    st.integers(1, 20),
)
def test_any_flow_decodes_what_it_encoded(classes, base, layers, length):
    flow = exact_form(random_flow(classes, base, layers, given=2))
    y, given = torch.randint(classes, (3, length)), torch.randn(3, length, 2)
    flow.code(writer := RangeWriter(), y, given)
    assert torch.equal(flow.code(RangeReader(writer.finish()), torch.zeros_like(y), given), y)


def test_straight_through_training_finds_the_papers_xor():
    torch.manual_seed(0)
    first = torch.rand(2000) < 0.3
    y = torch.stack([first, first ^ (torch.rand(2000) < 0.1)], 1).long()
    flow = DiscreteFlow(2, BASES[0], [{"kind": "bipartite", "first": 1, **SIZES}])
    optimiser = torch.optim.Adam(flow.parameters(), 0.01)
    for _ in range(100):
        optimiser.zero_grad()
        (loss := flow(y)[0].mean()).backward()
        optimiser.step()
    assert loss.item() == pytest.approx(0.611 + 0.325, abs=0.04)  # the base alone needs 1.25


@pytest.mark.parametrize(
    ("level", "name", "most"), [("default", "text8-flow", 2.3), ("fast", "text8-bipartite", 3.8)]
)
def test_text_is_coded_at_its_likelihood(level, name, most):
    text, model = text8(40_003), store.shipped(name)
    (coding,) = round_trip(text, codec="flow", level=level).codings
    (exact,) = sequence_study.evaluate(model, [text], Job(), 2, 0)
    assert coding.model == name
    assert coding.output_bytes == pytest.approx(exact.nats * len(text) / math.log(256), rel=0.001)
    assert 8 * coding.output_bytes / len(text) < most
    lanes = torch.from_numpy(next(codec.batches(codec.classes_of([text], model))).astype(np.int64))
    with torch.inference_mode():
        assert codec.network(model, "cpu")(lanes)[0].sum() / lanes.numel() == pytest.approx(
            exact.nats, rel=0.005
        )


@pytest.mark.parametrize("text", [b"a", b"\n\n", b"\xef\xbb\xbf" + text8(513) + b"\r\n"])
def test_short_and_saved_texts_come_back(text):
    round_trip(text, model="text8-bipartite")


def test_other_text_is_refused():
    with pytest.raises(bfnzip.InputError, match="text8-flow cannot represent"):
        bfnzip.compress(prose(500), codec="flow")


def test_flipped_bits_are_caught():
    check_flipped_bits_are_caught(text8(700), 40, model="text8-bipartite")
