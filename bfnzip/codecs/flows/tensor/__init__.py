"""The tensor codec: arrays of numbers, by a location flow that adapts as it codes. See docs/tensors.md."""
