"""Other compressors of plain bytes, each at its strongest usual setting. zpaq must be on the PATH."""

import lzma
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import brotli
import pyppmd
import zstandard

from bench.measure import Result, through_peer, timed


def ppmd(data: bytes) -> Result:
    """The better of orders 6 and 16."""

    def at(order: int) -> Result:
        settings = {"max_order": order, "mem_size": 256 << 20}
        return through_peer(
            lambda d: pyppmd.compress(d, **settings), lambda d: pyppmd.decompress(d, **settings)
        )(data)

    return min(at(6), at(16), key=lambda result: result.size)


def zpaq(data: bytes) -> Result:
    with tempfile.TemporaryDirectory() as folder:

        def command(*arguments: str) -> object:
            return subprocess.run(["zpaq", *arguments], cwd=folder, check=True, capture_output=True)

        Path(folder, "f").write_bytes(data)
        _, encoding = timed(lambda: command("add", "a.zpaq", "f", "-m5"))
        _, decoding = timed(lambda: command("extract", "a.zpaq", "f", "-to", "g"))
        if Path(folder, "g").read_bytes() != data:
            raise AssertionError("zpaq's input did not come back")
        return Result(Path(folder, "a.zpaq").stat().st_size, encoding, decoding)


PEERS: dict[str, Callable[[bytes], Result]] = {
    "zstd -19": through_peer(lambda data: zstandard.compress(data, 19), zstandard.decompress),
    "xz -9e": through_peer(lambda data: lzma.compress(data, preset=9 | lzma.PRESET_EXTREME), lzma.decompress),
    "brotli 11": through_peer(brotli.compress, brotli.decompress),
    "PPMd": ppmd,
    "zpaq -m5": zpaq,
}
