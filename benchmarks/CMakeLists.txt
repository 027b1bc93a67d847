function(stoker_add_benchmark name library)
  if(TARGET ${library})
    add_executable(${name} ${ARGN})
    stoker_configure_target(${name})
    target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/src")
    target_link_libraries(${name} PRIVATE ${library})
  endif()
endfunction()

stoker_add_benchmark(stoker-bench-checkpoint stoker::stoker checkpoint_cost.cpp)
stoker_add_benchmark(stoker-bench-loop stoker::stoker loop_cost.cpp)
stoker_add_benchmark(stoker-bench-search stoker::stoker search.cpp)
stoker_add_benchmark(stoker-bench-ranking stoker::models ranking_memory.cpp)
stoker_add_benchmark(stoker-bench-speed stoker::models
  contestants/main.cpp contestants/job.cpp contestants/profile.cpp contestants/stock_models.cpp
  contestants/stock_networks.cpp)
stoker_add_benchmark(stoker-bench-substitution stoker::stoker substitution.cpp)
stoker_add_benchmark(stoker-bench-images stoker::vision image_loading.cpp)
