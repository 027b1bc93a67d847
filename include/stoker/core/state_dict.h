#pragma once

#include <string>
#include <vector>

#include <stoker/core/model.h>

namespace stoker {

/// The parameters and buffers, sharing the model's memory. A tied one stands once, under its first name.
TensorDict state_dict(const Model& model);

/// A copy of `state_dict` that later training does not change, and that any thread may read.
TensorDict copy_state_dict(const Model& model);

struct LoadOptions {
  /// Whether a missing or unexpected name is an error. A wrong shape always is.
  bool strict = true;
  /// Checks and reports, but copies nothing.
  bool dry_run = false;
};

struct LoadReport {
  /// In the model but not in the tensors, and so left as they were.
  std::vector<std::string> missing{};
  /// In the tensors but not in the model.
  std::vector<std::string> unexpected{};
};

/// Copies `tensors` into the model, converting device and dtype. Where they do not fit, throws and changes nothing.
LoadReport load_state_dict(Model& model, const TensorDict& tensors, const LoadOptions& options = {});

}  // namespace stoker
