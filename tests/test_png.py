import struct
import zlib

import numpy as np
import pytest
import zopfli.zlib
from helpers import prose, round_trip
from PIL import Image
from samples import Apart, chunk, picture, png, saved

from bfnzip.compressor.formats import png as png_format

PHOTO = picture(45, 67)


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    ("channels", "depth"),
    [(1, 2), (1, 4), *((channels, depth) for channels in range(1, 5) for depth in (8, 16))],
)
def test_every_colour_type_and_depth_gives_its_pixels(channels, depth, interlaced):
    image = picture(29, 37, channels, depth)
    assert Apart(png(image, depth, interlaced=interlaced)).shows(image)


@pytest.mark.parametrize("interlaced", [False, True])
def test_one_bit_gives_ink_on_a_background(interlaced):
    image = picture(29, 37, 1, 1)
    found = Apart(png(image, 1, interlaced=interlaced))
    assert found.shows(image) or found.shows(1 - image)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (1, 9), (9, 1), (2, 3), (4, 4), (5, 8)])
def test_interlacing_with_empty_passes(height, width):
    image = picture(height, width)
    assert Apart(png(image, interlaced=True)).shows(image)


@pytest.mark.parametrize("depth", [2, 4, 8])
@pytest.mark.parametrize("transparent", [False, True])
def test_a_palette_gives_colours(depth, transparent):
    numbers = picture(29, 37, 1, depth)
    palette = np.random.default_rng(0).integers(0, 256, (2**depth, 4), np.uint8)
    palette[3:, 3] = 255
    before = chunk(b"PLTE", palette[:, :3].tobytes()) + transparent * chunk(b"tRNS", palette[:3, 3].tobytes())
    assert Apart(png(numbers, depth, 3, before=before)).shows(palette[numbers[..., 0], : 3 + transparent])


def test_colour_under_transparency_is_kept():
    image = picture(20, 20, 4)
    image[..., 3] = 0
    assert Apart(saved(image, "PNG")).shows(image)


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place:][1:]


ODD = {
    "text and pHYs": png(PHOTO, before=chunk(b"pHYs", bytes(9)), after=chunk(b"tEXt", b"Title\0A photo")),
    "short second IDAT": png(PHOTO, idat=lambda d: [zlib.compress(d)[:-3], zlib.compress(d)[-3:]]),
    "one-byte and empty IDATs": png(
        PHOTO, idat=lambda d: [b"", *(bytes([b]) for b in zlib.compress(d)), b""]
    ),
    "wrong Adler-32": png(PHOTO, idat=lambda d: [flipped(zlib.compress(d), -1)]),
    "no Adler-32": png(PHOTO, idat=lambda d: [zlib.compress(d)[:-4]]),
    "wrong CRC": flipped(png(PHOTO), -13),
    "bytes after the stream": png(PHOTO, idat=lambda d: [zlib.compress(d) + b"junk"]),
    "bytes after the rows": png(PHOTO, idat=lambda d: [zlib.compress(d + b"junk")]),
    "bytes after IEND": png(PHOTO) + b"junk" * 100,
    "no IEND": png(PHOTO)[:-12],
    "not compressed": png(PHOTO, idat=lambda d: [zlib.compress(d, 0)]),
    "zopfli": png(PHOTO, idat=lambda d: [zopfli.zlib.compress(d, numiterations=2)]),
    "a palette in a colour image": png(PHOTO, before=chunk(b"PLTE", bytes(30))),
}


@pytest.mark.parametrize("name", ODD)
def test_odd_files_still_give_their_pixels(name):
    assert Apart(ODD[name]).shows(PHOTO)


def test_a_truncated_file_gives_the_rows_that_it_has():
    (found,) = Apart(png(PHOTO)[:-2000]).images
    assert 20 < found.shape[1] < 45 and np.array_equal(found[0], PHOTO[: found.shape[1]])


def test_a_header_that_claims_a_huge_image_costs_nothing():
    file = png(PHOTO)
    for side in (2**20, 2**32 - 1, 0):
        assert Apart(file[:16] + struct.pack(">II", side, side) + file[24:]).images == []


def test_deflated_text_is_unpacked():
    text = prose(20_000)
    found = Apart(png(PHOTO, before=chunk(b"zTXt", b"Comment\0\0" + zlib.compress(text))))
    assert found.shows(PHOTO) and found.leftover > len(text)


def test_each_frame_of_an_animation_gives_its_pixels():
    frames = [picture(30, 40, seed=seed) for seed in range(3)]
    assert Apart(
        saved(frames[0], "PNG", save_all=True, append_images=map(Image.fromarray, frames[1:]))
    ).shows(*frames)


def test_usual_filters_and_checksums_are_not_stored():
    assert Apart(saved(picture(600, 40), "PNG", compress_level=0)).leftover < 120


@pytest.mark.parametrize("interlaced", [False, True])
def test_a_large_image_is_cut_into_bands(monkeypatch, interlaced):
    monkeypatch.setattr(png_format, "BLOCK_TARGET", 50_000)
    image = picture(400, 300)
    found = Apart(png(image, interlaced=interlaced))
    assert len(found.trees) > 2 and found.leftover < 0.05 * image.size
    assert image.size <= sum(band.size for band in found.images) < 1.03 * image.size


def test_a_file_that_straddles_enclosing_pieces_keeps_its_pixels():
    image = picture(300, 200)
    found = Apart(png(image), portions=[20, 30_001, 5, 40_000])
    assert np.array_equal(
        np.concatenate([found.images[0], *(b[:, 1:] for b in found.images[1:])], 1)[0], image
    )


def test_by_default_the_image_codec_gets_the_pixels():
    file = saved(picture(64, 96), "PNG")
    found = round_trip(file)
    assert found.formats == ["png"] and found.archive_bytes < 0.85 * len(file)
    assert max(found.codings, key=lambda coding: coding.input_bytes).input_bytes == 64 * 96 * 3
