import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image
from samples import Apart, picture, saved

from bfnzip.compressor.formats import lzw

PHOTO = picture(96, 80)


def written(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "tiff_adobe_deflate"])
@pytest.mark.parametrize("predictor", [1, 2])
@pytest.mark.parametrize(("channels", "depth"), [(1, 8), (1, 16), (3, 8), (4, 8)])
def test_strips_from_libtiff(compression, predictor, channels, depth):
    image = picture(150, 131, channels, depth)
    found = Apart(
        saved(image.squeeze(), "TIFF", compression=compression, tiffinfo={317: predictor}, strip_size=20_000)
    )
    assert found.shows(image) and found.leftover < 600


@pytest.mark.parametrize(
    "packing", [{}, {"compression": "zlib"}, {"compression": "zlib", "predictor": True}], ids=str
)
@pytest.mark.parametrize("cut", [{"rowsperstrip": 7}, {"tile": (32, 16)}], ids=str)
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(("depth", "order"), [(8, "<"), (16, "<"), (16, ">")])
def test_strips_tiles_and_planes(packing, cut, planar, depth, order):
    image = picture(96, 80, 3, depth)
    array, config = (image.transpose(2, 0, 1), "separate") if planar else (image, "contig")
    assert Apart(
        written(array, photometric="rgb", planarconfig=config, byteorder=order, **packing, **cut)
    ).shows(image)


def test_tiles_that_overhang_the_image():
    (found,) = Apart(written(PHOTO[:70, :50], tile=(32, 32), compression="zlib")).images
    assert found.shape == (1, 96, 64, 3) and np.array_equal(found[0, :70, :50], PHOTO[:70, :50])


def test_bigtiff():
    assert Apart(written(PHOTO, bigtiff=True, compression="zlib")).shows(PHOTO)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_many_pages(compression):
    pages = [picture(40 + n, 50, seed=n) for n in range(4)]
    others = list(map(Image.fromarray, pages[1:]))
    assert Apart(saved(pages[0], "TIFF", save_all=True, append_images=others, compression=compression)).shows(
        *pages
    )


def test_a_stack_whose_directories_are_out_of_reach():
    pages = [picture(100, 100, 1, 16, seed) for seed in range(8)]
    file = written(np.array(pages)[..., 0], imagej=True)
    assert Apart(file).shows(*pages)
    assert sum(image.size for image in Apart(file, portions=[70_000]).images) >= 6 * 100 * 100


def test_signed_samples_stay_smooth():
    image = picture(40, 50, 1, 16)
    assert Apart(written((image[..., 0] ^ 0x8000).view(np.int16), compression="zlib", predictor=True)).shows(
        image
    )


def test_a_palette_gives_colours():
    image = Image.fromarray(PHOTO).quantize(50)
    assert Apart(saved(image, "TIFF", compression="tiff_lzw")).shows(np.asarray(image.convert("RGB")))


def test_floats_are_inflated_but_are_not_pixels():
    array = PHOTO[..., 0].astype("<f4")
    found = Apart(written(array, compression="zlib"))
    assert found.images == [] and array.tobytes() in found.plain


def test_other_compressions_stay_as_they_are():
    file = saved(PHOTO, "TIFF", compression="packbits")
    assert Apart(file).plain == file


def test_one_bad_strip_costs_only_itself():
    file = bytearray(written(PHOTO, rowsperstrip=8, compression="zlib"))
    start = tifffile.TiffFile(io.BytesIO(file)).pages[0].dataoffsets[3]
    file[start + 2] |= 6  # no such kind of block
    assert Apart(bytes(file)).shows(np.delete(PHOTO, np.s_[24:32], 0))


def test_directories_in_a_loop():
    file = bytearray(saved(PHOTO, "TIFF"))
    (count,) = struct.unpack_from("<H", file, 8)
    struct.pack_into("<I", file, 10 + 12 * count, 8)
    assert Apart(bytes(file)).shows(PHOTO)


def lzw_stream(codes):
    bits = "".join(f"{code:09b}" for code in codes)
    return int(bits + "0" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8))


@pytest.mark.parametrize(
    ("codes", "content"),
    [
        ([256, 7, 258, 8, 8, 258, 6, 6, 257], bytes([7, 7, 7, 8, 8, 7, 7, 6, 6])),  # TIFF 6.0's example
        ([256, 1, 2, 256, 256, 1, 2, 258, 256, 257], bytes([1, 2, 1, 2, 1, 2])),
        ([1, 2, 3], bytes([1, 2, 3])),
    ],
)
def test_lzw_with_any_clears_and_ending(codes, content):
    stream = lzw_stream(codes)
    found, recipe = lzw.unpack(stream, 100)
    assert found == content and lzw.rebuild(found, recipe, len(stream)) == stream


def test_lzw_that_is_not_greedy_is_declined():
    assert lzw.unpack(lzw_stream([256, *[1] * 50, 257]), 100) is None
