"""Benchmarks. `python -m bench --help` says how to run them, and docs/benchmarks.md holds their results."""
