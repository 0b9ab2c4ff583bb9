"""Context mixing: the codec for text and any other bytes. docs/text.md describes it."""
