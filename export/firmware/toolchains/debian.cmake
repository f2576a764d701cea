# Debian's and Ubuntu's compiler for EDGE_TRIPLE, with qemu-user to run tests on another processor.
set(CMAKE_SYSTEM_NAME Linux)
find_program(CMAKE_C_COMPILER ${EDGE_TRIPLE}-gcc NO_CMAKE_SYSTEM_PATH)
if(NOT CMAKE_C_COMPILER)
  message(FATAL_ERROR "${EDGE_TRIPLE}-gcc is missing: install ${EDGE_PACKAGES}")
endif()
if(NOT CMAKE_HOST_SYSTEM_PROCESSOR STREQUAL CMAKE_SYSTEM_PROCESSOR)
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${CMAKE_SYSTEM_PROCESSOR} ${EDGE_QEMU_OPTIONS} -L /usr/${EDGE_TRIPLE})
endif()
