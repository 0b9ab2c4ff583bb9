"""The lm codec: a pretrained language model in exact arithmetic, corrected by the text so far."""
