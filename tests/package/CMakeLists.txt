# A project of someone else's, which builds the README's example, and a user of each component, against an installed Stoker.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(stoker 0.1 REQUIRED COMPONENTS tabular hub models)
add_executable(consumer ../../examples/minimal.cpp)
target_link_libraries(consumer PRIVATE stoker::stoker)

# Linked whole, so that a library which a component needs, but does not bring along, shows.
foreach(component tabular hub models)
  target_link_libraries(consumer PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,stoker::${component}>")
endforeach()
