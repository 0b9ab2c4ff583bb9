"""Threads, executors, a Dask cluster and torchrun give what one process does."""

import contextlib
import dataclasses
import multiprocessing
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import dask
import distributed
import numpy as np
import pytest
import torch
from helpers import examples, info, invoke, npy, prose, text8, waves

import bfnzip
from bfnzip.codecs.model import Model
from bfnzip.compressor import store, stream
from bfnzip.training.loop import Trainer
from bfnzip.training.recipes import RECIPES

ARRAYS = [npy(waves(40, 50, seed=seed).astype("f4")) for seed in range(6)]


@pytest.fixture(autouse=True)
def own_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shipped = store.shipped("tensor-flow")
    Path("own").write_bytes(Model.create("own", "tensor", shipped.config, shipped.weights, {}).content)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_threads_share_a_model_and_build_it_once():
    model, built = store.load("own"), []

    def build(model):
        built.append(model)
        time.sleep(0.05)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: model.built(build), range(4)))
        inputs = [*ARRAYS, *(prose(2000 + n) for n in range(4))]
        assert list(pool.map(bfnzip.compress, inputs)) == list(map(bfnzip.compress, inputs))
    assert built == [store.load("own")]


def test_processes_write_and_read_the_same_blocks_with_the_model_once(monkeypatch):
    monkeypatch.setattr(stream, "BLOCK_TARGET", 1)
    data = b"".join(ARRAYS)
    archive = bfnzip.compress(data, model="own", level="fast")
    assert (info(archive).blocks, info(archive).model_bytes) == (6, os.path.getsize("own"))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert bfnzip.compress(data, model="own", level="fast", executor=pool) == archive
        assert bfnzip.decompress(archive, executor=pool, jobs=3) == data
        with pytest.raises(bfnzip.InputError, match="cannot represent"):
            bfnzip.compress(prose(500), model="own", executor=pool)


def test_an_executor_that_breaks_gives_a_clear_error():
    with ThreadPoolExecutor(initializer=sys.exit) as pool, pytest.raises(bfnzip.BfnzipError, match="worker"):
        bfnzip.compress(ARRAYS[0], executor=pool)


def write_arrays():
    Path("arrays").mkdir()
    for number, content in enumerate(ARRAYS):
        Path(f"arrays/{number}").write_bytes(content)


def check_archives():
    assert [Path(f"arrays/{n}.bfz").read_bytes() for n in range(6)] == list(map(bfnzip.compress, ARRAYS))


def test_files_side_by_side_give_the_same_archives(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))  # -j sets variables
    write_arrays()
    Path("arrays/x").write_bytes(b"")
    Path("arrays/x.bfz").write_bytes(b"mine")
    result = invoke("compress", "-qr", "-j4", "arrays")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    check_archives()


def test_an_interruption_of_files_side_by_side_leaves_no_partial_file():
    for name in "ab":
        np.save(name, waves(2**20).astype("f2"))
    command = [sys.executable, "-m", "bfnzip", "compress", "-j2", "a.npy", "b.npy"]
    with subprocess.Popen(command) as process:
        while len(os.listdir()) < 5 and process.poll() is None:
            time.sleep(0.005)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert sorted(os.listdir()) == ["a.npy", "b.npy", "own"]


def test_a_dask_cluster_outlives_a_worker_killed_mid_job():
    write_arrays()
    with contextlib.ExitStack() as stack:
        cluster = distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        address = stack.enter_context(cluster).scheduler_address
        client, workers = stack.enter_context(distributed.Client(cluster)), []
        for _ in range(2):
            options = ["--no-nanny", "--nthreads=1", "--host=127.0.0.1", "--no-dashboard"]
            options += ["--dashboard-address=127.0.0.1:0", f"--name=w{len(workers)}"]
            workers.append(subprocess.Popen([sys.executable, "-m", "dask", "worker", address, *options]))
            stack.enter_context(workers[-1])
            stack.callback(workers[-1].kill)
        client.wait_for_workers(2, timeout=120)
        (victim,) = [
            where for where, facts in client.scheduler_info()["workers"].items() if facts["name"] == "w0"
        ]
        workers[0].send_signal(signal.SIGSTOP)  # so that what it is given cannot be done before the kill

        (script,) = examples("cli.md", "sh")
        writing, reading = (
            shlex.split(line.replace("tcp://HOST:8786", address))[1:] for line in script.splitlines()
        )
        job = stack.enter_context(ThreadPoolExecutor()).submit(invoke, *writing)
        while not client.processing()[victim] and not job.done():
            time.sleep(0.01)
        assert not job.done()
        workers[0].kill()
        assert job.result(300).exit_code == 0, job.result().stderr
        check_archives()
        assert invoke(*reading).exit_code == 0
        assert len(client.nthreads()) == 1


def test_a_scheduler_that_is_not_there_is_named():
    address = f"tcp://127.0.0.1:{free_port()}"
    with dask.config.set({"distributed.comm.timeouts.connect": "100ms"}):
        result = invoke("compress", "--scheduler", address, "own")
    assert result.exit_code == 1 and f"scheduler at {address}" in result.stderr


def test_torchrun_trains_as_one_process_would_on_both_shares_of_each_batch():
    Path("text8").write_bytes(text := text8(20_000))
    line = examples("training.md", "sh")[1].replace("mix", "text8-bipartite").replace("documents", ".")
    command = [sys.executable, "-m", "torch.distributed.run", *shlex.split(line)[1:], "--updates", "4"]
    settings = {"PET_MASTER_PORT": str(free_port()), "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=True)
    assert result.stderr.count("4 of 4 updates") == 1
    model, recipe = store.load("mine.safetensors"), RECIPES["text8-bipartite"]
    assert (model.training["processes"], model.training["examples"]) == (2, 4 * recipe.presets["cpu"].batch)

    def distance(ranks):
        class Shares(type(recipe)):
            def loss(self, records, device):
                one = recipe.loss(records, device)
                return lambda network, batch, generator: (
                    sum(
                        one(
                            network,
                            batch // 2,
                            torch.Generator().manual_seed(2 * generator.initial_seed() + rank),
                        )
                        for rank in ranks
                    )
                    / len(ranks)
                )

        preset = dataclasses.replace(recipe.presets["cpu"], updates=4)
        trainer = Trainer(Shares(**vars(recipe)), preset, [np.frombuffer(text, np.uint8) & 31])
        trainer.run()
        return sum(abs(model.weights[k] - v).sum(dtype=float) for k, v in trainer.model().weights.items())

    assert distance([0, 1]) < distance([0]) / 20
