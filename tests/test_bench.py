"""The parts of the benchmark command that measure nothing."""

import datasets
import numpy as np
import pytest
from helpers import photo
from PIL import Image

from bench import data, public, report
from bfnzip.training import datasets as training_sets


def test_the_public_sets_are_laid_out_as_the_benchmarks_read_them(tmp_path, monkeypatch):
    tiles = np.random.default_rng(0).integers(256, size=(7, 32, 32, 3), dtype=np.uint8)
    pictures, digits = list(map(Image.fromarray, tiles)), list(map(Image.fromarray, tiles[:, :28, :28, 0]))
    hub = {
        ("afmck/text8", "train"): datasets.Dataset.from_dict({"text": [" some words"]}),
        **{
            ("ylecun/mnist", split): datasets.Dataset.from_dict({"image": digits})
            for split in ("train", "test")
        },
        ("danjacobellis/kodak", "validation"): datasets.Dataset.from_dict(
            {"image": [Image.fromarray(photo(9, 8, 3))]}
        ),
        ("uoft-cs/cifar10", "test"): {"img": (pictures * 1500)[:10_000]},
        ("uoft-cs/cifar10", "train"): {"img": pictures * 10},
    }
    monkeypatch.setattr(datasets, "load_dataset", lambda name, split: hub[name, split])
    public.fetch(tmp_path)
    hub.clear()
    public.fetch(tmp_path)  # nothing is fetched twice
    assert len(np.concatenate(training_sets.text8(tmp_path))) == 11
    assert np.array_equal(data.mnist(tmp_path), tiles[:, :28, :28, 0])
    assert np.array_equal(data.images(tmp_path, "kodak"), [photo(9, 8, 3)])
    assert np.array_equal(data.cifar10(tmp_path)[700:707], tiles)
    assert np.array_equal(np.concatenate(training_sets.cifar10(tmp_path))[-7:], tiles)
    with pytest.raises(training_sets.NotFound):
        data.arrays(tmp_path)


def test_a_run_replaces_its_own_table_and_nothing_else(tmp_path):
    regions = [f"<!-- bench: {name} -->\nold\n<!-- end -->\n" for name in ("a", "b")]
    (page := tmp_path / "page.md").write_text("words\n".join(regions))
    report.fill(page, "b", report.table(["x", "y"], [["\\1", 1234]]))
    assert report.regions(page) == ["a", "b"]
    assert page.read_text() == f"{regions[0]}words\n" + regions[1].replace(
        "old", "| x | y |\n| --- | ---: |\n| \\1 | 1,234 |\n"
    )
