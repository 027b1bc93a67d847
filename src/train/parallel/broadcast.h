#pragma once

#include <cstdint>
#include <vector>

#include <stoker/core/model.h>

#include "runtime/ranks.h"

namespace stoker {

/// Throws on every rank unless all have tensors of the same names, shapes and dtypes.
void require_same_model(const Ranks& ranks, const Model& model);

/// Gives every rank the values that `from_rank` has. Small tensors travel together.
void broadcast_tensors(Channel& channel, const std::vector<at::Tensor>& tensors, int64_t from_rank);

}  // namespace stoker
