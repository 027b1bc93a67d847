# A test, run in the host's build folder: no flag of Stoker's reaches the host, nor any file its installation.
cmake_minimum_required(VERSION 3.25)
set(build "${CMAKE_CURRENT_BINARY_DIR}")

function(allow_only name pattern)
  list(FILTER ${name} EXCLUDE REGEX "^(${pattern})$|^$")
  if(NOT "${${name}}" STREQUAL "")
    message(SEND_ERROR "The host's ${name} gained ${${name}}")
  endif()
endfunction()

include("${build}/inherited.cmake")
allow_only(COMPILE_OPTIONS "")
allow_only(PRECOMPILE_HEADERS "")
# LibTorch's own, and those that it takes to link LibTorch; see FindStokerTorch.cmake.
allow_only(COMPILE_DEFINITIONS "USE_[A-Z0-9_]+|PROTOBUF_USE_DLLS")
allow_only(INCLUDE_DIRECTORIES ".*/include(/cccl)?")
# The last is for SentencePiece 0.1; see src/models/CMakeLists.txt.
allow_only(LINK_OPTIONS "LINKER:-rpath-link,.*/nvidia/.*|LINKER:.*,-lstdc\\+\\+,.*|LINKER:.*/libsentencepiece[^,]*,--pop-state")

file(REMOVE_RECURSE "${build}/installed")
execute_process(COMMAND "${CMAKE_COMMAND}" --install "${build}" --prefix "${build}/installed" COMMAND_ERROR_IS_FATAL ANY)
file(GLOB_RECURSE installation RELATIVE "${build}/installed" "${build}/installed/*")
allow_only(installation "bin/consumer")
