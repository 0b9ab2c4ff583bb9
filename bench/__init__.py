"""Benchmarks. Each is a module: `python -m bench.NAME DATA_FOLDER`."""
