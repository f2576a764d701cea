# The firmware library. Its build lives inside the Python package, so that `edge-export --target`
# can run the same one from an installed wheel.
cmake_minimum_required(VERSION 3.21)
project(edge-audio LANGUAGES C)
enable_testing()
add_subdirectory(export/firmware)
