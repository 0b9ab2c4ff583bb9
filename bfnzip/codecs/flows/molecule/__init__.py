"""The default codec for molecules. docs/molecules.md describes it."""
