import sys

import pytest
from helpers import prose, round_trip, run
from PIL import Image
from samples import Apart, picture, saved, tar

import bfnzip

PHOTO = picture(200, 300)
JPEG = saved(PHOTO, "JPEG", quality=90)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
def test_jpeg_is_recoded(options):
    file = saved(PHOTO, "JPEG", quality=90, **options)
    found = Apart(file)
    assert found.formats == {"jpeg"} and found.leftover < 0.95 * len(file)


def test_only_on_request():
    assert round_trip(JPEG).formats == []
    assert round_trip(tar({"photo.jpg": JPEG}), jpeg=True).formats == ["tar", "jpeg"]


def test_what_lepton_cannot_read_stays_as_it_is():
    for file in (saved(Image.fromarray(PHOTO).convert("CMYK"), "JPEG"), JPEG[:100]):
        assert Apart(file).plain == file


def test_a_truncated_file_comes_back():
    found = Apart(JPEG[:-3000])
    assert len(found.plain) + found.leftover <= len(JPEG) - 3000


def test_what_follows_the_image_is_looked_at_afresh():
    text = 10 * prose(300_000)
    found = Apart(JPEG + JPEG + text)
    assert len(found.trees) == 3 and found.plain == text


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    archive = bfnzip.compress(JPEG, jpeg=True)
    monkeypatch.setitem(sys.modules, "lepton_jpeg_python", None)
    for work in (lambda: bfnzip.decompress(archive), lambda: bfnzip.compress(b"", jpeg=True)):
        with pytest.raises(bfnzip.BfnzipError, match=r"pip install 'bfnzip\[jpeg\]'"):
            work()


def test_the_command_line_option():
    done = run("compress", "--jpeg", "-q", input=JPEG)
    assert done.stdout == bfnzip.compress(JPEG, jpeg=True) and not done.stderr
