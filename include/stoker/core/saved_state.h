#pragma once

#include <memory>

#include <stoker/core/json_object.h>
#include <stoker/core/stateful.h>
#include <stoker/core/tensor_dict.h>

namespace stoker {

/// The state of one `Stateful` part: JSON plus named tensors.
struct SavedState {
  JsonObject values{};
  TensorDict tensors{};
  /// Set for a run that resumes with changed settings: the part takes its progress from here, but keeps its settings.
  bool keep_settings = false;
};

/// Tensors as state, such as another model's `state_dict`. Loading copies into them.
std::shared_ptr<Stateful> tensor_state(TensorDict tensors);

}  // namespace stoker
