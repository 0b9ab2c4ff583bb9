"""The BFN for 8-bit images: every variant against its bound, and the shipped models."""

import io

import numpy as np
import pytest
import torch
from damage import check_flipped_bits_are_caught
from helpers import invoke, npy, photo, round_trip
from PIL import Image
from test_bfn_coding import bits_back, push_and_pop

import bfnzip
from bfnzip.codecs.bfn import image_bfn
from bfnzip.codecs.bfn.image_receiver import receiver_of
from bfnzip.codecs.bfn.tile_row import tile_side
from bfnzip.codecs.layers import exact_form
from bfnzip.training.image_bfn_recipes import CIFAR10_BFN


def saved(image, kind):
    Image.fromarray(image.squeeze()).save(file := io.BytesIO(), kind)
    return file.getvalue()


def test_the_phases_are_the_squares_of_a_chessboard():
    board = (torch.arange(4)[:, None] + torch.arange(6)) % 2
    assert [half.unique().tolist() for half in image_bfn.split(board, 2)] == [[0], [1]]
    image = torch.arange(24).reshape(4, 6)
    assert torch.equal(image_bfn.merge(image_bfn.split(image, 2)), image)
    assert torch.equal(image_bfn.merge(image_bfn.split(image, 2).flip(0)), image.flip(-1))


@pytest.mark.parametrize(
    ("bins", "discretised", "spread", "phases", "steps"),
    [
        (256, False, "none", 1, 10),
        (16, True, "channel", 1, 6),
        (256, True, "pixel", 2, 9),
        (16, False, "pixel", 2, 4),
    ],
)
def test_every_variant_codes_at_its_bound(bins, discretised, spread, phases, steps):
    changes = {
        **{"bins": bins, "discretised": discretised, "spread": spread, "phases": phases},
        **{"schedule": {"final_deviation": 0.7 / bins}, "final_variance": bins**-2},
        "network": {"width": 8, "hidden": 4, "dilations": [0]},
    }
    torch.manual_seed(0)
    bfn, generator = image_bfn.ImageBFN(CIFAR10_BFN.config | changes).eval(), torch.Generator().manual_seed(0)
    tiles = photo(192, 32, 3).reshape(6, 32, 32, 3) // (256 // bins)
    with torch.inference_mode():
        net = push_and_pop(
            *receiver_of(exact_form(bfn), steps, "cpu"), tiles, np.random.default_rng(0).bytes(30_000)
        )
        x = bfn.data(torch.from_numpy(tiles))
        losses = [
            bfn.n_step_loss(x, torch.full((6,), (i + 0.5) / steps), generator, steps) / steps
            for i in range(steps)
        ]
        bound = sum(losses, bfn.reconstruction_loss(x, generator)).sum() / np.log(2)
    assert net == pytest.approx(float(bound), rel=0.02)  # of which chance takes up to 1.5%


def test_tiles_need_little_padding():
    assert tile_side(32) == 32
    assert max(-length % tile_side(length) / length for length in range(200, 3000)) < 0.05


def test_a_photo_is_mostly_bfn_coded_and_smaller_than_its_png():
    png = saved(photo(125, 161, 3), "PNG")
    found = round_trip(png, codec="bfn", steps=6)
    assert bits_back(found).share > 0.7
    assert found.archive_bytes < 0.9 * len(png)


@pytest.mark.parametrize(
    ("data", "model"),
    [
        (saved(photo(99, 140, 1), "PPM"), "photo-bfn"),
        (saved(photo(90, 130, 4), "PNG"), "photo-bfn"),
        (npy(photo(7 * 60, 5, 3).reshape(60, 7, 5, 3)), "photo-bfn"),
        (npy(photo(8 * 32, 32, 3).reshape(8, 32, 32, 3)), "cifar10-bfn"),
        (npy(np.random.default_rng(0).integers(256, size=(50, 100, 3), dtype=np.uint8)), "photo-bfn"),
    ],
    ids=["gray", "alpha", "small", "cifar", "noise"],
)
def test_each_kind_of_image_finds_its_model(data, model):
    (coding,) = (coding for coding in round_trip(data, codec="bfn", steps=3).codings if coding.bits_back)
    assert coding.model == model
    assert coding.bits_back.coded_items


@pytest.mark.parametrize("image", [photo(1, 1, 3), np.zeros((60, 70, 3), np.uint8), photo(100, 100, 1)])
def test_the_fewest_steps_and_the_plainest_images_come_back(image):
    round_trip(saved(image, "PPM"), codec="bfn", steps=1)


def test_deep_images_are_refused():
    with pytest.raises(bfnzip.InputError, match=r"photo-bfn cannot represent.*16 bits"):
        bfnzip.compress(saved(photo(40, 40, 1, 16), "PNG"), codec="bfn")


def test_samples_are_a_grid_of_smooth_images(tmp_path):
    assert invoke("sample", "--model", "cifar10-bfn", "-n", 4, "-o", tmp_path / "s.png").exit_code == 0
    grid = np.asarray(Image.open(tmp_path / "s.png"), float)
    assert grid.shape == (64, 64, 3)
    assert np.diff(grid[:32], axis=0).std() < 0.7 * grid.std()


def test_evaluate_plots_and_never_overwrites_its_input(tmp_path):
    (source := tmp_path / "in.png").write_bytes(content := saved(photo(16, 16, 3), "PNG"))
    command = ("evaluate", source, "--model", "photo-bfn", "--steps", 4, "--passes", 4, "--plot")
    assert "4-step bound" in invoke(*command, tmp_path / "plot.png").output
    assert Image.open(tmp_path / "plot.png").size == (1200, 700)
    assert invoke(*command, source, "-f").exit_code == 1
    assert source.read_bytes() == content


def test_flipped_bits_are_caught():
    check_flipped_bits_are_caught(npy(photo(12 * 8, 8, 3).reshape(12, 8, 8, 3)), 16, codec="bfn", steps=2)
