"""The commands, and above all that they never lose a file."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import invoke, prose, run, text8
from PIL import Image

import bfnzip
from bfnzip.compressor import blocks, store

TEXT = prose(5000)
COMMAND = [sys.executable, "-m", "bfnzip"]


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := Path("a")).write_bytes(TEXT)
    return path


def assert_refused(result, cause, left=("a",)):
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert sorted(os.listdir()) == sorted(left)
    assert Path("a").read_bytes() == TEXT


def test_help_imports_neither_torch_nor_numba():
    result = run("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split()[-1] for line in result.stderr.decode().splitlines()}
    assert b"compress" in result.stdout
    assert "click" in imported
    assert not imported & {"torch", "numba"}


def test_a_file_comes_back_from_a_fresh_process_with_its_mode_and_time(source):
    source.chmod(0o640)
    os.utime(source, (1e9, 1e9))
    (summary,) = invoke("compress", "--rm", "a").stderr.splitlines()
    assert f"5,000 -> {os.path.getsize('a.bfz'):,} bytes" in summary
    assert os.listdir() == ["a.bfz"]
    assert run("decompress", "-q", "a.bfz").returncode == 0
    assert (source.read_bytes(), source.stat().st_mode & 0o777, source.stat().st_mtime) == (TEXT, 0o640, 1e9)


def test_pipes():
    archive = run("compress", "--codec", "zstd", "--verify", input=TEXT).stdout
    assert run("decompress", "-", input=archive).stdout == TEXT


def test_folders_and_a_bad_file_among_good_ones():
    Path("d/e").mkdir(parents=True)
    Path("d/e/f").write_bytes(TEXT)
    assert "-r" in invoke("compress", "d").stderr
    result = invoke("compress", "-qr", "--rm", "missing", "d")
    assert (result.exit_code, result.stderr) == (1, "bfnzip: missing: No such file or directory\n")
    assert invoke("test", "-r", "d").exit_code == invoke("decompress", "-r", "d").exit_code == 0
    assert Path("d/e/f").read_bytes() == TEXT


def test_nothing_is_overwritten_without_force():
    Path("a.bfz").write_bytes(b"mine")
    assert_refused(invoke("compress", "a"), "use -f", ["a", "a.bfz"])
    assert Path("a.bfz").read_bytes() == b"mine"
    invoke("compress", "-f", "a")
    assert bfnzip.decompress(Path("a.bfz").read_bytes()) == TEXT


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
@pytest.mark.parametrize("command", ["compress", "decompress"])
def test_the_output_cannot_be_the_input(command, link):
    if link:
        link("a", "b")
    assert_refused(
        invoke(command, "-f", "--rm", "a", "-o", "b" if link else "./a"), "input", "ab" if link else "a"
    )


def test_rm_keeps_the_input_when_writing_to_standard_output(source):
    assert (
        bfnzip.decompress(run("compress", "--codec", "zstd", "--rm", "-c", "a").stdout) == source.read_bytes()
    )


def test_rm_keeps_the_input_when_the_check_fails(monkeypatch):
    monkeypatch.setattr(blocks.Block, "decode", lambda *_: TEXT[::-1])
    assert_refused(invoke("compress", "--rm", "a"), "checksum")


def test_a_full_disk_loses_nothing(source):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    result = run("compress", "--codec", "zstd", "--rm", "a", preexec_fn=limit)
    assert (result.returncode, result.stderr.count(b"\n")) == (1, 1)
    assert (os.listdir(), source.read_bytes()) == (["a"], TEXT)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_leaves_nothing_under_the_final_name(number):
    with subprocess.Popen(
        [*COMMAND, "compress", "--codec", "zstd", "-o", "out"],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(bytes(2**20))  # more than a pipe holds, so the command has begun
        while len(os.listdir()) == 1 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
    assert process.returncode != 0
    assert "out" not in os.listdir()
    assert number == signal.SIGKILL or os.listdir() == ["a"]


@pytest.mark.parametrize("damage", [lambda a: a[:-1], lambda a: a + b"x", lambda a: a[:30] + b"xy" + a[32:]])
def test_a_damaged_archive_gives_one_line_and_no_file(damage):
    Path("b.bfz").write_bytes(damage(bfnzip.compress(TEXT)))
    for command in (["test"], ["decompress", "--rm"]):
        assert_refused(invoke(*command, "b.bfz"), "damaged archive", ["a", "b.bfz"])


def test_an_archive_does_not_go_to_a_terminal():
    master, terminal = pty.openpty()
    result = subprocess.run([*COMMAND, "compress", "-c", "a"], stdout=terminal, stderr=subprocess.PIPE)
    os.close(master)
    os.close(terminal)
    assert result.returncode == 1
    assert b"terminal" in result.stderr


def test_info_tells_the_net_rate_from_the_size():
    Path("t").write_bytes(text8(2500))
    invoke("compress", "--codec", "bfn", "--steps", "2", "t")
    found = json.loads(invoke("info", "--json", "t.bfz").stdout)
    assert (found["original_bytes"], found["archive_bytes"]) == (2500, os.path.getsize("t.bfz"))
    assert found["codings"][0]["model"] == "text8-bfn"
    assert 0 < found["codings"][0]["bits_back"]["net_bytes"] < found["archive_bytes"]
    assert "net rate" in invoke("info", "t.bfz").stdout


def test_every_shipped_model_has_a_card_and_a_recipe():
    from bfnzip.training.recipes import RECIPES

    listed = [line.split()[0] for line in invoke("models").stdout.splitlines()[1:]]
    assert listed == list(store.catalogue())
    for name in listed:
        assert invoke("models", name).stdout.startswith(f"# {name}\n")
    for name, recipe in RECIPES.items():
        assert store.shipped(name).config == json.loads(json.dumps(recipe.config)), name
        assert set(recipe.presets) == {"cpu", "gpu"}


def test_evaluate_and_sample():
    Path("t").write_bytes(text8(600))
    lines = invoke(
        "evaluate", "t", "--model", "text8-bfn", "--steps", "10", "--passes", "4"
    ).stdout.splitlines()
    assert [line.split(":")[0] for line in lines] == ["10-step bound", "continuous-time bound"]
    for model in ("text8-bfn", "text8-flow"):
        text = invoke("sample", "--model", model, "-n", "2", "--steps", "10").stdout
        assert list(map(len, text.splitlines())) == [256, 256]
        assert 0.1 < text.count(" ") / len(text) < 0.25
    invoke("sample", "--model", "mnist-bfn", "-n", "4", "--steps", "10", "-o", "s.png")
    grid = np.asarray(Image.open("s.png"))
    assert grid.shape == (56, 56)
    assert 10 < grid.mean() < 60
