add_executable(stoker-bench-checkpoint checkpoint_cost.cpp)
stoker_configure_target(stoker-bench-checkpoint)
target_link_libraries(stoker-bench-checkpoint PRIVATE stoker::stoker)
