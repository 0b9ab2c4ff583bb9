"""The arithmetic and the coder give the same bits under any batch size, order and host settings."""

import numpy as np
import pytest
import torch
from helpers import text8

import bfnzip
from bfnzip.codecs import exact, kernels
from bfnzip.codecs.bfn.network import GridNetwork
from bfnzip.codecs.coder import RangeReader, RangeWriter
from bfnzip.codecs.layers import exact_form


def test_the_host_programs_settings_change_nothing():
    expected = bfnzip.compress(text8(3000), model="text8-bipartite")
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu", torch.bfloat16):
            assert bfnzip.compress(text8(3000), model="text8-bipartite", jobs=1) == expected
    finally:
        torch.set_float32_matmul_precision("highest")


def test_the_exact_form_is_close_to_the_float_form_and_free_of_batch_size():
    torch.manual_seed(0)
    network = GridNetwork(3, 3, width=32, hidden=16, kernel=(3, 3), dilations=(1, 2), patch=2)
    torch.nn.init.normal_(network.read.weight, std=0.2)
    x, t, frozen = torch.randn(5, 8, 8, 3), torch.rand(5), exact_form(network)
    torch.testing.assert_close(frozen(x, t), network(x, t), atol=0.05, rtol=0)
    assert torch.equal(frozen(x, t)[2:3], frozen(x[2:3], t[2:3]))


def test_sums_and_products_do_not_depend_on_order():
    torch.manual_seed(0)
    x, order = torch.randn(9, 700).exp(), torch.randperm(700)
    assert torch.equal(exact.total(x), exact.total(x[:, order]))
    matrix = exact.Matrix(torch.ones(4, 700))  # the worst case, in which no terms cancel
    integers, _ = matrix.round(torch.ones(9, 700))
    assert torch.equal(
        exact.matmul(integers, matrix.integers).long(), integers.long() @ matrix.integers.long()
    )


def test_roots_are_correctly_rounded_and_exp_and_log_are_accurate():
    x = np.exp(np.random.default_rng(0).uniform(-30, 30, 10_000)).astype(np.float32)
    assert np.array_equal(exact.sqrt(torch.from_numpy(x)), np.sqrt(x))
    logs = np.array([kernels.log(value) for value in x[:300]], np.float32)
    np.testing.assert_allclose(logs, np.log(x[:300]), atol=5e-6)
    np.testing.assert_allclose([kernels.exp(value) for value in logs], x[:300], rtol=2e-5)


@pytest.mark.parametrize("classes", [2, 16, 27, 64])
def test_any_symbol_of_any_table_can_be_written_and_read_alone_or_together(classes):
    rng, writer = np.random.default_rng(0), RangeWriter()
    tables = np.exp(rng.normal(size=(30_000, classes)) * rng.uniform(0, 12, (30_000, 1))).astype(np.float32)
    tables[:, 1:] *= rng.random(tables[:, 1:].shape) < 0.9
    symbols = writer.code(tables, rng.integers(classes, size=len(tables), dtype=np.int32))
    assert np.array_equal(RangeReader(writer.finish()).code(tables, symbols), symbols)
    assert list(map(RangeReader(writer.finish()).read_one, tables)) == symbols.tolist()
