"""The firmware bundle: a CMake project around the kernels, compiled for one target."""
