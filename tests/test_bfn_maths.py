"""The discrete BFN against closed forms, and against sources whose exact posterior is known."""

import math

import numpy as np
import pytest
import torch
from scipy import integrate, stats

from bfnzip.codecs.bfn import discrete
from bfnzip.codecs.bfn.discrete import DiscreteBFN
from bfnzip.codecs.bfn.schedule import Schedule

PRIOR = torch.tensor([0.6, 0.3, 0.1])
ENTROPY = float(-(PRIOR * PRIOR.log()).sum())
COUNT = 100_000


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


def independent(schedule):
    """For independent variables, the posterior is the prior times the input distribution."""
    return DiscreteBFN(lambda features, t: PRIOR.log().expand_as(features), 3, schedule)


def twins(schedule):
    """For pairs of equal variables, each one's input distribution is the other's evidence."""

    def network(features, t):
        return PRIOR.log() + (features / math.sqrt(6) + 1 / 3).clamp(min=1e-7).log().flip(1)

    return DiscreteBFN(network, 3, schedule)


def draw(generator, length):
    return torch.multinomial(PRIOR, COUNT, True, generator=generator)[:, None].expand(-1, length)


def assert_mean(values, expected):
    assert abs(values.mean() - expected) < 4 * values.std() / len(values) ** 0.5 < 0.05 * expected


def test_the_sender_has_the_papers_mean_and_variance(generator):
    y = discrete.sender(torch.ones(COUNT, dtype=torch.long), torch.tensor(0.5), 3, generator)
    np.testing.assert_allclose(y.mean(0), [-0.5, 1, -0.5], atol=0.02)
    np.testing.assert_allclose(y.T.cov(), 1.5 * np.eye(3), atol=0.03)


def test_the_update_and_the_receiver_follow_from_the_senders_density():
    theta, y, alpha = np.array([0.2, 0.5, 0.3]), np.array([0.4, -1.1, 0.9]), 0.7
    densities = np.array(
        [stats.multivariate_normal(alpha * (3 * e - 1), 3 * alpha).pdf(y) for e in np.eye(3)]
    )
    state, message = torch.tensor(theta).log(), torch.tensor(y)
    np.testing.assert_allclose(
        discrete.update(state, message).softmax(0), theta * densities / (theta @ densities)
    )
    ratio = discrete.sender_to_receiver(message, torch.tensor(2), state)
    assert ratio == pytest.approx(math.log(densities[2] / (theta @ densities)))


def test_two_messages_give_the_flow_distribution_of_their_summed_accuracy(generator):
    x = torch.zeros(20_000, dtype=torch.long)
    two = discrete.update(*(discrete.sender(x, torch.tensor(a), 3, generator) for a in (0.2, 0.7)))
    one = discrete.flow(x, torch.tensor(0.9), 3, generator)
    assert stats.ks_2samp(two.softmax(1)[:, 0], one.softmax(1)[:, 0]).pvalue > 0.01


@pytest.mark.parametrize("pace", [(0, 1), (0, 0.2, 0.3, 1)])
def test_the_rate_is_the_derivative_of_beta(pace):
    schedule, progress = (
        Schedule(2, pace),
        torch.linspace(0.01, 1, 50, dtype=torch.float64, requires_grad=True),
    )
    schedule.beta(progress).sum().backward()
    torch.testing.assert_close(progress.grad, schedule.rate(progress))
    assert schedule.beta(torch.tensor([0.0, 1.0])).tolist() == [0, 2]


def test_the_reconstruction_loss_of_a_fair_bit_is_its_conditional_entropy(generator):
    bfn = DiscreteBFN(lambda features, t: 0 * features, 2, Schedule(0.8))
    gap = stats.norm(2 * 0.8, math.sqrt(4 * 0.8))  # between the true class's logit and the other's
    expected, _ = integrate.quad(lambda z: gap.pdf(z) * np.logaddexp(0, -z), -20, 20)
    assert_mean(bfn.reconstruction_loss(torch.zeros(COUNT, 1, dtype=torch.long), generator), expected)


@pytest.mark.parametrize("pace", [(0, 1), (0, 0.2, 0.3, 1)])
@pytest.mark.parametrize(("source", "length"), [(independent, 1), (twins, 2)])
def test_the_exact_posterior_costs_the_entropy_in_continuous_time(source, length, pace, generator):
    bfn, x = source(Schedule(1.5, pace)), draw(generator, length)
    loss = bfn.continuous_time_loss(x, torch.rand(COUNT, generator=generator), generator)
    # What is left to tell is one variable, though independent outputs would pay for it in each twin.
    assert_mean(loss.sum(1) + bfn.reconstruction_loss(x, generator)[:, 0], ENTROPY)


def test_steps_cost_only_what_variables_tell_about_each_other(generator):
    def total(bfn, x, steps):
        loss = bfn.n_step_loss(x, torch.rand(COUNT, generator=generator), generator, steps)
        return loss.sum(1) + bfn.reconstruction_loss(x, generator)[:, 0]

    assert_mean(total(independent(Schedule(1.5)), draw(generator, 1), 2), ENTROPY)
    one, four, many = (total(twins(Schedule(1.5)), draw(generator, 2), steps) for steps in (1, 4, 1000))
    assert one.mean() > four.mean() + 0.1 > many.mean() + 0.15
    assert_mean(many, ENTROPY)


def test_samples_follow_the_source(generator):
    *_, x = twins(Schedule(3)).sample((5000, 2), 100, generator)
    assert (x[:, 0] == x[:, 1]).float().mean() > 0.99
    np.testing.assert_allclose(x[:, 0].bincount() / len(x), PRIOR, atol=0.025)
