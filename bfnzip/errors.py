"""The errors that bfnzip raises on purpose."""


class BfnzipError(Exception):
    """Base of every error that bfnzip raises on purpose."""


class ArchiveError(BfnzipError):
    """The archive is damaged, cut short, over a limit, or from a newer version."""


class ModelError(BfnzipError):
    """A model is missing or damaged."""


class InputError(BfnzipError):
    """The input or the options cannot be used as asked."""
