#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <stoker/nn/exported_model.h>

#include "nn/exported/signature.h"
#include "nn/exported/size_expression.h"

namespace stoker::exported {

/// Knows for which input shapes a graph is valid. The graph has no branches on sizes, so with other shapes it may
/// compute something else than the model did, and give no error.
class InputShapes {
 public:
  InputShapes(const nlohmann::json& program, const std::vector<Signature::Input>& inputs);

  const std::vector<ExportedInput>& inputs() const { return inputs_; }
  /// Returns the formula of a dynamic dimension as text, which is equal for dimensions that must be equal.
  const std::string& formula_of(size_t input, size_t dim) const { return dimensions_.at(input).at(dim).formula; }

  /// Takes a tensor for each input, which is undefined if the batch lacks it. Throws a `ModelError` that says how to
  /// export the model for such shapes.
  void check(const std::vector<at::Tensor>& tensors);

 private:
  struct Dimension {
    std::string formula{};
    std::optional<SizeExpression> expression{};
  };
  struct Bounds {
    int64_t lowest;
    int64_t highest;
  };
  struct Guard {
    std::string text;
    SizeExpression expression;
  };

  /// Returns what the dimension must be, or an empty text if it may have this size. Adds any new symbol to `symbols`.
  std::string check_dynamic(const Dimension& dimension, int64_t size, Sizes& symbols) const;
  void check_input(size_t input, const at::Tensor& tensor, Sizes& symbols) const;
  void check_guards(const std::vector<at::Tensor>& tensors) const;

  std::vector<ExportedInput> inputs_;
  std::vector<std::vector<Dimension>> dimensions_;
  std::map<std::string, Bounds> bounds_;
  std::vector<Guard> guards_;
  /// Most batches have the shapes of the one before.
  std::optional<std::vector<int64_t>> last_passed_;
};

}  // namespace stoker::exported
