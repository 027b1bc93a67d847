# Adds to `stoker` the calls to this operating system.
set(system posix)
if(WIN32)
  set(system windows)
  target_link_libraries(stoker PRIVATE ws2_32)
endif()
file(GLOB sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/*.cpp" "${CMAKE_CURRENT_LIST_DIR}/${system}/*.cpp")
target_sources(stoker PRIVATE ${sources})
target_link_libraries(stoker PRIVATE StokerIconv::iconv)
# They need no LibTorch, and no other file may see the macros of windows.h.
set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
