#pragma once

#include <cstdint>
#include <filesystem>

#include "core/tensors/deferred_tensors.h"

namespace stoker::models {

/// Writes model.safetensors, or else numbered shards and their index as `transformers` does. It then removes the
/// weights that an earlier save left in the other form.
void save_in_shards(const DeferredTensors& weights, const std::filesystem::path& folder, int64_t max_shard_bytes);

}  // namespace stoker::models
