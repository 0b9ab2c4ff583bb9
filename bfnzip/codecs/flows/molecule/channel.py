"""Lets a compiled walk code symbols and raw bits, by calling back to the entropy coder.

A writer's tables pile up and are coded in batches. A reader needs a call for each symbol.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bfnzip.codecs.coder import Coder, Reader, lift_last
from bfnzip.codecs.kernels import Record, helper, i64, new_record, record
from bfnzip.errors import ArchiveError

WIDTH = 64  # of every table
ROWS = 2048
CHANNEL = record(
    tables=("f4", (ROWS, WIDTH)),
    symbols=("i4", ROWS),
    bits=("u1", 2**13),  # one to a byte
    row="i8",
    bit="i8",
    writing="i8",
    on_tables="i8",  # addresses of Python functions
    on_bits="i8",
)


class Channel:
    """`raw` is the bits to read. `pulse` is called now and then, and may raise to stop the walk."""

    def __init__(self, coder: Coder, raw: bytes = b"", pulse: Callable[[], object] = int) -> None:
        self.state = state = new_record(CHANNEL)
        self.raw = raw_bytes = bytearray(raw)
        tables, symbols, bits = state["tables"], state["symbols"], state["bits"]
        table, reader, calls = tables[0], cast(Reader, coder), 0

        def write_tables() -> None:
            coder.code(tables[: state["row"]], symbols[: state["row"]])
            pulse()

        def read_symbol() -> None:
            nonlocal calls
            symbols[0] = reader.read_one(table)
            calls += 1
            if not calls % ROWS:
                pulse()

        def write_bits() -> None:
            raw_bytes.extend(np.packbits(bits[: state["bit"]]).tobytes())

        def read_bits() -> None:
            if not (chunk := raw_bytes[: len(bits) // 8]):
                raise ArchiveError("damaged archive: its molecules run out of bits")
            del raw_bytes[: len(chunk)]
            bits[:] = np.unpackbits(np.frombuffer(chunk, np.uint8), count=len(bits))

        self._callbacks = (write_tables, write_bits) if coder.writing else (read_symbol, read_bits)
        state["on_tables"], state["on_bits"] = map(id, self._callbacks)
        state["writing"], state["bit"] = coder.writing, 0 if coder.writing else len(bits)

    def flush(self) -> None:
        """Ends a writer's walk."""
        for callback in self._callbacks:
            callback()


@intrinsic
def _call(_: Any, address: Any) -> Any:
    """Calls the Python function at `address`, holding the GIL. What it raises ends the kernel."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        result = python.call_function_objargs(builder.inttoptr(values[0], python.pyobj), ())
        python.decref(result)
        python.gil_release(lock)
        with builder.if_then(cgutils.is_null(builder, result), likely=False):
            context.call_conv.return_exc(builder)

    return types.void(types.int64), lower


@helper
def code_symbol(channel: Record, symbol: int) -> int:
    """Under the table at `channel.row`."""
    if not channel.writing:
        lift_last(channel.tables[0])
        _call(channel.on_tables)
        return i64(channel.symbols[0])
    channel.symbols[channel.row] = symbol
    channel.row += 1
    if channel.row == ROWS:
        _call(channel.on_tables)
        channel.row = 0
    return symbol


@helper
def code_bits(channel: Record, value: int, count: int) -> int:
    """The low `count` bits of `value`, at full price."""
    result = 0
    for shift in range(count):
        if channel.bit == len(channel.bits):
            _call(channel.on_bits)
            channel.bit = 0
        if channel.writing:
            channel.bits[channel.bit] = value >> shift & 1
        result |= i64(channel.bits[channel.bit]) << shift
        channel.bit += 1
    return result
