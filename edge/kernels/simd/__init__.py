"""What the kernels are written with: pointers, vectors, int8 sums and elementary functions."""
