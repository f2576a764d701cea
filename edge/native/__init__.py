"""The kernels' memory, and their entry points as Python functions."""
