"""Continuous and discretised outputs against sums over every bin, closed forms and the coder's tables."""

import math

import numpy as np
import pytest
import torch
from scipy import stats

from bfnzip.codecs.bfn import gaussian_tables
from bfnzip.codecs.bfn.bins import Bins
from bfnzip.codecs.bfn.continuous import Output
from bfnzip.codecs.bfn.continuous_receiver import code_integers
from bfnzip.codecs.bfn.schedule import GaussianSchedule
from bfnzip.codecs.coder import RangeReader, RangeWriter

BINS = Bins(16, 1 / 8, sums_narrow=True)
K = np.arange(16)


def masses(mean, deviation):
    return np.diff(stats.norm.cdf([-np.inf, *(K[1:] - 0.5), np.inf], mean, deviation))


def tensors(*values):
    return (torch.tensor(value, dtype=torch.float64).reshape(1, 1, -1) for value in values)


@pytest.mark.parametrize("mean", [-2, 0.3, 7.45, 14.8, 19])
@pytest.mark.parametrize("deviation", [0.1, 0.7, 0.8, 5])
def test_masses_and_the_mean_bin_are_the_papers(mean, deviation):
    expected = masses(mean, deviation)
    np.testing.assert_allclose(BINS.mass(*tensors(K, mean, deviation)).ravel(), expected, atol=1e-9)
    assert float(BINS.expected(*tensors(mean, deviation))) == pytest.approx(expected @ K, abs=2e-3)
    (origin,), (table,) = gaussian_tables.outputs(np.float32([mean]), np.float32([deviation**2]), 16)
    np.testing.assert_allclose(table[:-1], expected[origin : origin + 15], atol=1e-5)


@pytest.mark.parametrize("mean", [-1, 7.45, 14.8])
@pytest.mark.parametrize(
    ("deviation", "noise"), [(0.1, 0.1), (2, 0.3), (0.4, 0.7), (0.2, 2), (0.8, 0.8), (5, 3)]
)
def test_the_receiver_is_the_mixture_over_every_bin(mean, deviation, noise):
    moments = np.float32([mean]), np.float32([deviation**2])
    (origin,), (table,) = gaussian_tables.receivers(np.zeros(1), noise, *moments, noise, 16, 128, True)
    y = (origin + np.arange(127)) * noise
    found = BINS.receiver(*tensors(y, mean, deviation**2, noise)).ravel()
    np.testing.assert_allclose(
        found,
        np.exp(-(((y[:, None] - K) / noise) ** 2) / 2) @ masses(mean, deviation),
        atol=0.05 if min(noise, deviation) > 0.75 else 1e-3,
    )
    assert float(found.sum()) == pytest.approx(math.sqrt(2 * math.pi), rel=1e-3)
    np.testing.assert_allclose(table[:-1], found, atol=1e-4)


@pytest.mark.parametrize("quadrature", [False, True])
def test_a_step_costs_the_divergence_between_two_gaussians(quadrature):
    covariance, error, accuracy = (
        torch.tensor([[4, 3, 2], [3, 3, 1], [2, 1, 2.0]]),
        torch.tensor([1, 2, -0.5]),
        0.4,
    )
    rows = [[covariance[c, d] for d in range(c + 1)] for c in range(3)]
    x = error[:, None].expand(3, 50_000)
    loss = Output(0 * x, rows, None).step_loss(
        x, torch.tensor(accuracy), torch.Generator().manual_seed(0), quadrature
    )
    normal, noise = torch.distributions.MultivariateNormal, torch.eye(3) / accuracy
    expected = torch.distributions.kl_divergence(normal(error, noise), normal(0 * error, covariance + noise))
    assert loss.sum(0).mean() == pytest.approx(float(expected), rel=1e-4 if quadrature else 0.01)


def test_a_points_steps_cost_what_continuous_time_does():
    x, accuracy = torch.full((1, 1), 0.3), torch.tensor(5.0)
    point = Output(0 * x, [[torch.tensor(0.0)]], None)
    assert point.continuous_time_loss(x, accuracy) == pytest.approx(5 * 0.09 / 2)
    assert point.step_loss(x, accuracy, torch.Generator()) == pytest.approx(5 * 0.09 / 2, abs=1e-3)


def test_the_schedule_is_the_papers_and_its_rate_is_its_slope():
    t = np.linspace(0, 1, 11)
    np.testing.assert_allclose(GaussianSchedule(0.001).betas(10), 0.001 ** (-2 * t) - 1, rtol=1e-4)
    schedule, progress = GaussianSchedule(0.01, (0, 0.2, 1)), torch.tensor([0.1, 0.7], requires_grad=True)
    schedule.beta(progress).sum().backward()
    torch.testing.assert_close(progress.grad, schedule.rate(progress).detach())


@pytest.mark.parametrize("deviation", [2, 300, 1e8, 1e15])
def test_integers_of_any_length_cost_their_entropy(deviation):
    rng = np.random.default_rng(0)
    means, deviations = rng.normal(0, 50 * deviation, 4000), deviation * rng.uniform(1, 3, 4000)
    values = rng.normal(means, deviations).round().astype(np.int64)
    ideal = -stats.norm.logpdf(values, means, deviations).sum() / math.log(256)
    values[0] += int(200 * deviation)
    code_integers(writer := RangeWriter(), values, means, deviations)
    assert len(writer.finish()) == pytest.approx(ideal + 8, abs=12)
    assert np.array_equal(code_integers(RangeReader(writer.finish()), 0 * values, means, deviations), values)
