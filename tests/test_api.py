"""bfnzip.open, and the options of the library."""

import io
import tarfile

import pytest
from helpers import examples, prose

import bfnzip

TEXT = prose(3000)


@pytest.mark.parametrize("page", ["api.md", "tensors.md"])
def test_the_documented_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = examples(page, "python")
    assert found
    for example in found:
        assert "assert" in example
        exec(example, {})


def test_open_writes_what_compress_does_and_appends(tmp_path):
    path = tmp_path / "a.bfz"
    with bfnzip.open(path, "wb", level="fast") as file:
        file.writelines(TEXT.splitlines(keepends=True))
    assert path.read_bytes() == bfnzip.compress(TEXT, level="fast")
    with bfnzip.open(path, "at", encoding="utf-8") as file:
        file.write("é\n")
    with bfnzip.open(path, "rt", encoding="utf-8") as file:
        assert "".join(file) == TEXT.decode() + "é\n"
    with pytest.raises(FileExistsError):
        bfnzip.open(path, "x")


def test_open_seeks_and_leaves_a_callers_file_open():
    raw = io.BytesIO(bfnzip.compress(TEXT, codec="zstd"))
    with bfnzip.open(raw) as file:
        assert file.seek(-10, io.SEEK_END) == len(TEXT) - 10
        assert file.read() == TEXT[-10:]
        file.seek(5)
        assert file.read(5) == TEXT[5:10]
    assert not raw.closed


def test_tarfile_works_through_open(tmp_path):
    (tmp_path / "a").write_bytes(TEXT)
    with bfnzip.open(tmp_path / "t", "w", codec="zstd") as file, tarfile.open(fileobj=file, mode="w") as tar:
        tar.add(tmp_path / "a", "a")
    with bfnzip.open(tmp_path / "t") as file, tarfile.open(fileobj=file, mode="r:") as tar:
        assert tar.extractfile("a").read() == TEXT


def test_a_damaged_archive_never_looks_finished():
    with bfnzip.open(io.BytesIO(bfnzip.compress(TEXT)[:-1])) as file:
        for _ in range(2):
            with pytest.raises(bfnzip.ArchiveError):
                file.read()


def test_a_failed_write_is_raised_on_closing():
    with pytest.raises(bfnzip.InputError), bfnzip.open(io.BytesIO(), "wb", model="text8-bipartite") as file:
        file.write(TEXT)


@pytest.mark.parametrize(
    "options",
    [
        {"level": "ultra"},
        {"codec": "gzip"},
        {"steps": 5},
        {"codec": "bfn", "steps": 0},
        {"codec": "flow", "model": "text8-bfn"},
        {"model": "no such model"},
        {"jobs": 0},
    ],
    ids=str,
)
def test_bad_options_are_refused_before_a_file_is_touched(options, tmp_path):
    (path := tmp_path / "a").write_bytes(TEXT)
    with pytest.raises(bfnzip.BfnzipError):
        bfnzip.open(path, "wb", **options)
    assert path.read_bytes() == TEXT
