"""The image codec: a location flow over a conditional base, both of which learn as they code."""
