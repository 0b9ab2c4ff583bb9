"""The synthetic tasks of the discrete flows paper. Each gives rows of (symbol, what is given) by position."""

import numpy as np


def full_rank(length: int, classes: int, count: int) -> tuple[np.ndarray, float]:
    """Draws from one table over all sequences, itself drawn from Dirichlet(1), and the table's entropy."""
    rng = np.random.default_rng(0)
    table = rng.dirichlet(np.ones(classes**length))
    cells = rng.choice(len(table), count, p=table)
    symbols = np.stack(np.unravel_index(cells, [classes] * length), 1)
    return symbols[..., None], float(-(table * np.log(table)).sum())


def addition(length: int, count: int) -> np.ndarray:
    """The digits of a + b modulo 10^length, highest first, given the digits of a and b."""
    rows, carry = np.random.default_rng(0).integers(10, size=(count, length, 3)), 0
    for place in reversed(range(length)):
        carry, rows[:, place, 0] = np.divmod(rows[:, place, 1] + rows[:, place, 2] + carry, 10)
    return rows


def potts(side: int, classes: int, coupling: float, count: int) -> np.ndarray:
    """Square lattices with p proportional to exp(coupling x equal neighbours), by 500 Metropolis steps."""
    rng, chains = np.random.default_rng(0), np.arange(count)
    grid = np.full((count, side + 2, side + 2), -1, np.int8)
    grid[:, 1:-1, 1:-1] = rng.integers(classes, size=(count, side, side))
    for step in range(500):
        y, x = (1 + at for at in divmod(step % side**2, side))
        around = grid[:, [y - 1, y + 1, y, y], [x, x, x - 1, x + 1]]
        new = rng.integers(classes, size=count)
        gain = (around == new[:, None]).sum(1) - (around == grid[:, y, x, None]).sum(1)
        taken = chains[rng.random(count) < np.exp(coupling * gain)]
        grid[taken, y, x] = new[taken]
    return grid[:, 1:-1, 1:-1].reshape(count, -1, 1).astype(np.int64)
