"""The same bits under other vector instructions, thread counts, batch sizes and host settings."""

import subprocess
import sys
from os import environ

import numpy as np
import pytest
import torch
from helpers import OTHER_MACHINE, npy, photo, text8
from test_bfn_coding import digits
from test_geobfn import ethanols, xyz

import bfnzip
from bfnzip.codecs import exact, kernels
from bfnzip.codecs.bfn.network import GridNetwork
from bfnzip.codecs.layers import exact_form

CASES = {
    "text8-bfn": (text8(2500), 3),
    "mnist-bfn": (npy(digits(100)), 3),
    "photo-bfn": (npy(photo(96, 128, 3)), 3),
    "qm9-bfn": (xyz(ethanols(6)), 3),
    "text8-flow": (text8(600), None),
    "text8-bipartite": (text8(3000), None),
    "image-fast": (npy(photo(40, 50, 3, 16)), None),
    "image-flow": (npy(photo(130, 140, 4)), None),
    "image-best": (npy(photo(40, 50, 3)), None),
}
ELSEWHERE = """
import sys, bfnzip, pathlib
for model, steps in zip(sys.argv[1::2], sys.argv[2::2]):
    data = bfnzip.decompress(pathlib.Path(model).read_bytes(), jobs=3)
    again = bfnzip.compress(data, model=model, steps=int(steps) or None, jobs=3)
    pathlib.Path(model + ".again").write_bytes(again)
"""


def archive(model, **options):
    data, steps = CASES[model]
    return bfnzip.compress(data, model=model, steps=steps, **options)


def test_another_machine_reads_and_writes_the_same_archives(tmp_path):
    for model in CASES:
        (tmp_path / model).write_bytes(archive(model, jobs=1))
    arguments = [str(word) for model, (_, steps) in CASES.items() for word in (model, steps or 0)]
    command = [sys.executable, "-c", ELSEWHERE, *arguments]
    subprocess.run(command, cwd=tmp_path, env=environ | OTHER_MACHINE, check=True)
    for model in CASES:
        assert (tmp_path / f"{model}.again").read_bytes() == (tmp_path / model).read_bytes(), model


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("model", CASES)
def test_cuda_writes_the_same_archives(model):
    assert archive(model, device="cuda") == archive(model)


def test_the_host_programs_settings_change_nothing():
    expected = archive("text8-bipartite")
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu", torch.bfloat16):
            assert archive("text8-bipartite", jobs=1) == expected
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
