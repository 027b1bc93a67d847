#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <stoker/core/logger.h>
#include <stoker/core/tensor_dict.h>
#include <stoker/nn/exported_model.h>

namespace app {

enum class Split : uint8_t { Train, Eval, Predict };

/// Says which fields a batch needs.
struct WantedFields {
  std::vector<stoker::ExportedInput> inputs;
  std::string label_name;
  /// A model that computes its own loss may need no labels.
  bool needs_labels;
};

/// Returns whether a lower-case name is a usual one for labels, such as "target" or "y".
bool is_label_name(const std::string& name);

/// Returns whether `source` names array files, and so not a table.
bool holds_arrays(const std::string& source);

/// Reads the arrays of one file or folder, or of several with commas between them, and gives them the fields' names.
stoker::TensorDict read_array_fields(const std::string& source, Split split, const WantedFields& wanted,
                                     const stoker::Logger& logger);

}  // namespace app
