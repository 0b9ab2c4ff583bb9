"""The limits of the archive format. docs/format.md explains each."""

MIB = 2**20
BLOCK_TARGET = 16 * MIB  # a block ends once its parts hold this much
PIECE_LIMIT = 64 * MIB  # the furthest that a format can look ahead
EXPANSION_LIMIT = 192 * MIB  # all the parts and pieces that one piece may unpack to
BLOCK_LIMIT = 256 * MIB  # the same for a block; also the longest frame
NESTING_LIMIT = 6  # formats inside formats
NODE_COST = 256  # what a part or piece counts for on top of its bytes, which bounds their number
STREAM_RATIO = 256  # a deflate stream that grows more than this, past its first MiB, is left as it is
MOST_ENTRIES = 2**14  # members, strips or chunks in one piece
