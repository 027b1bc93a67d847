# A project of someone else's, which builds the README's example against an installed Stoker.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(stoker 0.1 REQUIRED COMPONENTS models)
add_executable(consumer ../../examples/minimal.cpp)
target_link_libraries(consumer PRIVATE stoker::stoker stoker::models)
