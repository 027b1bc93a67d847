#pragma once

#include <cstdint>

namespace stoker {

/// Returns how many blocks this thread has given to `recompute`.
uint64_t recomputed_blocks();

/// Returns whether this thread is within a `GradientCheckpointingScope`.
bool is_checkpointing();

}  // namespace stoker
