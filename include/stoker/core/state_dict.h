#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <stoker/core/model.h>

namespace stoker {

/// Returns the parameters and buffers, sharing the model's memory. A tied tensor appears once, under its first name.
TensorDict state_dict(const Model& model);

/// Returns a copy of `state_dict` that later training does not change, and that any thread may read.
TensorDict copy_state_dict(const Model& model);

struct LoadOptions {
  /// Makes a missing or unexpected name an error.
  bool strict = true;
  /// Checks and reports, but copies nothing.
  bool dry_run = false;
  /// Passes over a tensor of another shape than the model's, such as an old head. It is then reported as both missing
  /// and unexpected, and is no error even under `strict`.
  bool ignore_mismatched_sizes = false;
  /// Takes only the tensors whose names begin with this, such as "encoder.", and drops it from their names.
  /// It is a view, so its text must outlive the call.
  std::string_view prefix{};
};

struct LoadReport {
  /// These are in the model but not in the tensors, so they were left unchanged.
  std::vector<std::string> missing{};
  /// These are in the tensors but not in the model.
  std::vector<std::string> unexpected{};
};

/// Copies `tensors` into the model, converting device and dtype. If they do not fit, throws and changes nothing.
LoadReport load_state_dict(Model& model, const TensorDict& tensors, const LoadOptions& options = {});

}  // namespace stoker
