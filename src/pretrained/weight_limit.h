#pragma once

#include <string_view>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/runtime/memory.h>

#include "nn/layers/unfilled_weights.h"

namespace stoker::models {

/// Refuses a model before any layer is made. The system hands out more memory than it has, and kills the process that
/// fills it.
inline void check_weights_fit(std::string_view model, double parameters) {
  const double bytes = parameters * UnfilledWeightsScope::bytes_per_weight();
  if (const auto memory = static_cast<double>(host_memory_bytes()); bytes > memory) {
    throw ArgumentError(
        fmt::format("{} would have {:.0f} parameters, which need {:.1f} GB, more than this machine's memory of {:.1f} "
                    "GB; check its sizes",
                    model, parameters, bytes / 1e9, memory / 1e9));
  }
}

}  // namespace stoker::models
