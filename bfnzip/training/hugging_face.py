"""A column of a Hugging Face data set, as files that the compressor can take apart."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from bfnzip.errors import BfnzipError, InputError

ROWS = 1024  # short values are joined this many at a time
LONG = 4096  # a text or an array this long, on average, is a file of its own


def is_saved(path: Path) -> bool:
    """Whether `save_to_disk` wrote this folder."""
    return (path / "dataset_dict.json").is_file() or all(
        (path / name).is_file() for name in ("state.json", "dataset_info.json")
    )


def files_in(name: str, subset: str | None, split: str, column: str | None) -> Iterator[IO[bytes]]:
    """`name` is that of a data set on the hub, which is streamed, or the path of a folder or a data file."""
    try:
        import datasets
    except ImportError as error:
        raise InputError("a Hugging Face data set needs: pip install 'bfnzip[datasets]'") from error
    try:
        if is_saved(Path(name)):
            rows = datasets.load_from_disk(name)
            rows = rows[split] if isinstance(rows, dict) else rows
        else:
            folder, file = os.path.split(os.path.abspath(name)) if os.path.isfile(name) else (name, None)
            rows = datasets.load_dataset(folder, subset, data_files=file, split=split, streaming=True)
        features = rows.features or datasets.Dataset.from_list(list(rows.take(ROWS))).features
        wanted = [key for key, feature in features.items() if not isinstance(feature, datasets.ClassLabel)]
        if column is None and len(wanted) == 1:
            (column,) = wanted
        if column not in features:
            raise InputError(f"choose a column of {name} with --column: {', '.join(features)}")
        # As Arrow, sounds stay files, and numbers keep their type.
        rows, feature = rows.select_columns(column).with_format("arrow"), features[column]
        while hasattr(feature, "feature"):  # a list
            feature = feature.feature
        if isinstance(feature, dict):
            raise InputError(f"the column {column} of {name} holds records; flatten the data set first")
        for batch in rows.iter(1 if isinstance(feature, datasets.Image | datasets.Audio) else ROWS):
            values = [value for value in batch[column].to_pylist() if value is not None]
            yield from map(io.BytesIO, _contents(values, feature, os.path.exists(name)) if values else ())
    except BfnzipError:
        raise
    except Exception as error:  # datasets, its hub client and Arrow have no common base
        raise InputError(f"cannot read the data set {name}: {type(error).__name__}: {error}") from error


def _contents(values: list[Any], feature: Any, is_local: bool) -> list[bytes]:
    first = values[0]
    if isinstance(first, bytes):
        return values
    if isinstance(first, str):
        texts = [text.encode() for text in values]
        if sum(map(len, texts)) >= LONG * len(texts):
            return texts
        return [b"".join(text.removesuffix(b"\n") + b"\n" for text in texts)]
    if isinstance(first, dict):  # an image or a sound
        # A data set from elsewhere may not name a file of this machine.
        if first["bytes"] is None and not (is_local or first["path"].startswith("hf://")):
            raise InputError(f"the data set refers to {first['path']}, which is outside it")
        content = first["bytes"] or _read(first["path"])
        if not hasattr(feature, "mode"):
            return [content]
        image = Image.open(io.BytesIO(content))
        return [_npy(np.asarray(image.convert() if image.mode == "P" else image))]
    arrays = [np.asarray(value, feature.dtype) for value in values]
    is_table = len({array.shape for array in arrays}) == 1 and arrays[0].size < LONG
    return [_npy(np.stack(arrays))] if is_table else list(map(_npy, arrays))


def _read(path: str) -> bytes:
    from datasets.utils.file_utils import xopen

    with xopen(path, "rb") as file:
        return file.read()


def _npy(array: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return file.getvalue()
