"""The stored format: a model as layers, as an archive, and found by its name."""
