set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(EDGE_TRIPLE x86_64-linux-gnu)
set(EDGE_PACKAGES "gcc (on ARM, gcc-x86-64-linux-gnu and libc6-dev-amd64-cross)")
include(${CMAKE_CURRENT_LIST_DIR}/debian.cmake)
