#pragma once

#include <string>
#include <utility>
#include <vector>

#include <c10/core/ScalarType.h>

#include "io/torch_files/pickle.h"
#include "io/torch_files/storage_views.h"

namespace stoker {

// These make sense of what `torch.save` pickles. Their `IoError`s give the reason, but no file name.

using PickleLeaves = std::vector<std::pair<std::string, const PickleValue*>>;

/// Returns each tensor and each text within dicts and objects, under its keys joined by dots. A whole module's tensors
/// get the names that they have in its state dict.
PickleLeaves find_leaves(const PickleValue& root);

struct PickledStorage {
  std::string key{};
  /// An untyped storage has bytes.
  at::ScalarType dtype = at::kByte;

  static PickledStorage of(const PickleValue& id);
};

/// Describes a tensor as a view of a storage.
struct PickledTensor {
  PickledStorage storage{};
  StorageView view{};

  static PickledTensor of(const PickleValue& call);
};

}  // namespace stoker
