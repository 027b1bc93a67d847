#pragma once

#include <stoker/core/json_object.h>
#include <stoker/core/stateful.h>
#include <stoker/core/tensor_dict.h>

namespace stoker {

/// The state of one `Stateful` part: JSON plus named tensors.
struct SavedState {
  JsonObject values{};
  TensorDict tensors{};
};

}  // namespace stoker
