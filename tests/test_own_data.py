"""`bfnzip train` on a user's own files and data sets."""

import os
import re
import shlex
from pathlib import Path

import datasets
import numpy as np
import pytest
from helpers import examples, info, invoke, npy, photo, prose, round_trip, text8, waves
from PIL import Image
from test_array_files import FILES
from test_bfn_coding import digits
from test_geobfn import ethanols, xyz

import bfnzip
from bfnzip.codecs.arrays import FLOAT64, Array
from bfnzip.codecs.parts import to_bytes
from bfnzip.codecs.pixels import Pixels
from bfnzip.compressor import store
from bfnzip.training import hugging_face, own_data


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    (path := Path("data")).mkdir()
    return path


def train(recipe, *options, updates=3):
    result = invoke("train", recipe, *options, "--updates", updates, "-o", "own")
    assert result.exit_code == 0, result.stderr
    return result.stderr


def readings(seed):
    """Lopsided noise, which the shipped model does not expect."""
    noise = np.random.default_rng(seed).choice([0, 0, 0, 30, 31, -45], 600)
    return (noise + 50 * waves(600, seed=seed)).cumsum().astype("i4")


def test_the_documented_commands_train_a_model_that_gains_and_travels():
    Path("readings").mkdir()
    for seed in range(20):
        np.save(f"readings/{seed}.npy", readings(seed))
    np.save("new.npy", readings(99))
    script = examples("training.md", "sh")[0].replace("--minutes 5", "--updates 100")
    report, *others = [invoke(*shlex.split(line, comments=True)[1:]) for line in script.splitlines()]
    assert [result.exit_code for result in (report, *others)] == [0] * (1 + len(others))
    assert "with 4,800 held out" in report.stderr
    without, including = map(float, re.findall(r"(-?[\d.]+)% with", report.stderr))
    assert without > 1 > including

    carrying, bare = (Path(name).read_bytes() for name in ("new.npy.bfz", "bare.bfz"))
    assert len(bare) < len(bfnzip.encode_tensor(readings(99)))
    assert info(carrying).model_bytes == os.path.getsize("mine.safetensors")
    os.remove("mine.safetensors")
    assert np.array_equal(bfnzip.decode_tensor(carrying), readings(99))
    with pytest.raises(bfnzip.ModelError):
        bfnzip.decode_tensor(bare)


def test_one_npy_file_and_a_length_in_minutes():
    np.save("a.npy", waves(60, 50))
    result = invoke("train", "tensor-flow", "--data", "a.npy", "--minutes", "0.002", "--validation", "0.25")
    assert "18,000 bytes of your data, with 6,000 held out" in result.stderr
    assert 0 < store.load("tensor-flow.safetensors").training["seconds"] < 60
    assert sorted(os.listdir()) == ["a.npy", "data", "tensor-flow.safetensors"]


def test_gray_images_leave_the_networks_for_colour_as_they_were(folder):
    for number in range(4):
        Image.fromarray(photo(30, 30 + number, 1)[..., 0]).save(folder / f"{number}.png")
    (folder / "notes.txt").write_text("not an image")
    report = train("image-fast", "--data", folder, "--start-from", "image-fast")
    assert "With image-fast they take" in report and "With the default they take" in report
    own, shipped = (store.load(name).weights["layers.0"] for name in ("own", "image-fast"))
    assert [np.array_equal(*pair) for pair in zip(own, shipped, strict=True)] == [True, True, True, False]


def test_an_image_model_takes_the_rate_that_codes_best_and_can_be_trained_further(folder, monkeypatch):
    def size(parts, models, job):
        return 100 + round(1e6 * models[0].config["network"]["learning_rate"])

    np.save(folder / "a.npy", photo(40, 40, 3))
    monkeypatch.setattr("bfnzip.compressor.samples.coded_size", size)
    train("image-flow", "--data", folder, "--start-from", "image-flow")
    assert store.load("own").config["network"]["learning_rate"] == 0
    Path("own").rename("first")
    assert "training loss" in train("image-flow", "--data", folder, "--start-from", "first")


@pytest.mark.parametrize("recipe", ["mix-fast", "text8-bipartite"])
def test_one_file_of_ordinary_text_trains_a_model_that_codes_other_text(recipe, folder):
    text = prose(12_000).decode().encode("ascii", "ignore")
    (folder / "a.txt").write_bytes(text)
    (folder / ".hidden").write_bytes(bytes(999))
    assert f"with {round(len(text) / 10):,} held out" in train(recipe, "--data", folder)
    assert round_trip(b"Other text, with ~ and {}.\n" * 9, model="own").codings[0].model == "own"


@pytest.mark.parametrize(
    ("recipe", "content"),
    [
        ("text8-bfn", text8(3000)),
        ("mnist-bfn", npy(digits(40))),
        ("photo-bfn", npy(photo(60, 40, 1))),
        ("qm9-bfn", xyz(ethanols(10))),
        ("molecule-flow", xyz(ethanols(20))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_other_families_train_on_a_file_and_code_it(recipe, content, folder):
    (folder / "file").write_bytes(content)
    train(recipe, "--data", folder, updates=2)
    codings = round_trip(content, model="own", steps=2 if "bfn" in recipe else None).codings
    assert "own" in [coding.model for coding in codings]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["tensor-flow"], "none of the data: it is of another kind"),
        (["text8-bipartite", "--start-from", "text8-bipartite"], "knows only"),
        (["mix-fast", "--start-from", "tensor-flow"], "architecture"),
        (["mix-fast", "--write-shards", "shards"], "found no train_mix"),
        (["mix-fast", "-o", "missing/own"], "no folder"),
    ],
    ids=range(5),
)
def test_what_cannot_be_trained_is_refused_in_a_line(options, cause, folder):
    (folder / "a.txt").write_bytes(prose(900))
    result = invoke("train", *options, "--data", folder)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1 and cause in line
    assert os.listdir() == ["data"]


def test_the_model_cannot_replace_its_data():
    np.save("a.npy", readings(0))
    assert "same file" in invoke("train", "tensor-flow", "--data", "a.npy", "-f", "-o", "a.npy").stderr
    assert Path("a.npy").read_bytes() == npy(readings(0))


@pytest.mark.parametrize(
    "part", [prose(1000), Pixels(photo(50, 9, 3)[None], 8), Array(waves(20, 3), FLOAT64)], ids=range(3)
)
def test_what_is_held_out_is_not_trained_on(part):
    (kept,), (held,) = own_data.hold_out([part], 0.1, "mix")
    assert to_bytes(kept) + to_bytes(held) == to_bytes(part)
    assert len(to_bytes(held)) == len(to_bytes(part)) // 10
    assert own_data.hold_out([b"%d" % n for n in range(10)], 0.2, "mix")[1] == [b"9", b"8"]


def test_a_saved_data_set_trains():
    rows = datasets.Dataset.from_dict({"signal": [readings(seed) for seed in range(10)], "note": ["x"] * 10})
    datasets.DatasetDict(train=rows).save_to_disk("saved")
    assert "--column: signal, note" in invoke("train", "tensor-flow", "--dataset", "saved").stderr
    assert "21,600 bytes of your data" in train("tensor-flow", "--data", "saved", "--column", "signal")
    assert (
        "cannot read the data set" in invoke("train", "mix", "--dataset", "saved", "--split", "test").stderr
    )


def test_each_kind_of_column_becomes_files():
    image = photo(9, 9, 3)
    columns = {
        "text": (["a", None, "b\n"], [b"a\nb\n"]),
        "blob": ([b"\0", b"\1", None], [b"\0", b"\1"]),
        "number": ([0.1, 0.2, 0.3], [npy(np.array([0.1, 0.2, 0.3]))]),
        "ragged": ([[1], [2, 3], None], [npy(np.array([1])), npy(np.array([2, 3]))]),
        "image": ([Image.fromarray(image)] * 3, [npy(image)] * 3),
    }
    datasets.Dataset.from_dict({name: rows for name, (rows, _) in columns.items()}).to_parquet(
        "data/a.parquet"
    )
    for name, (_, expected) in columns.items():
        source = "data" if name == "text" else "data/a.parquet"
        assert [file.read() for file in hugging_face.files_in(source, None, "train", name)] == expected


def test_a_table_of_text_is_a_data_set():
    Path("data/a.csv").write_text("level,place\n0.1,a\n0.25,b\n")
    (file,) = hugging_face.files_in("data/a.csv", None, "train", "level")
    assert np.load(file).tolist() == [0.1, 0.25]


def test_a_folder_of_sounds_is_a_data_set():
    Path("data/a.wav").write_bytes(sound := FILES["wav of 2 bytes"])
    assert [file.read() for file in hugging_face.files_in("data", None, "train", "audio")] == [sound]
