add_executable(stoker-bench-checkpoint checkpoint_cost.cpp)
stoker_configure_target(stoker-bench-checkpoint)
target_link_libraries(stoker-bench-checkpoint PRIVATE stoker::stoker)

if(TARGET stoker::models)
  add_executable(stoker-bench-ranking ranking_memory.cpp)
  stoker_configure_target(stoker-bench-ranking)
  target_link_libraries(stoker-bench-ranking PRIVATE stoker::models)
endif()
