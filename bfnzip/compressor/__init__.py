"""Files to archives and back: formats, the choice of codec, blocks, the container and the model store."""
