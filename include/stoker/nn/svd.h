#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace torch::nn {
class Module;
}  // namespace torch::nn

namespace stoker {

/// Give `rank` or `energy`.
struct SvdOptions {
  /// Patterns, as in adapters.h. None takes the attention and feed-forward layers, or all in a model without roles.
  std::vector<std::string> targets{};
  std::vector<std::string> exclude{};
  std::optional<int64_t> rank{};
  /// Each layer gets the least rank that keeps this share of the sum of its squared singular values.
  std::optional<double> energy{};

  void validate() const;
};

struct SvdLayerReport {
  std::string name{};
  /// Unset for a layer that is still dense.
  std::optional<int64_t> rank{};
  /// Of the weight, without the bias.
  int64_t parameters_before = 0;
  int64_t parameters_after = 0;
  /// The Frobenius norm of the change, over that of the weight.
  double error = 0.0;
  /// Why the layer was left alone. Empty where it was compressed.
  std::string left_alone{};
};

struct SvdReport {
  std::vector<SvdLayerReport> layers{};
  /// Of the whole module.
  int64_t parameters_before = 0;
  int64_t parameters_after = 0;

  /// A table with a line for each layer.
  std::string to_text() const;
};

/// Replaces the weight of each chosen `stoker::Linear` by two thin factors, unless it is tied or would not shrink.
/// Repeating a call changes nothing, even after training. Where it throws, the module is unchanged.
SvdReport compress_svd(torch::nn::Module& module, const SvdOptions& options);

/// Multiplies the factors out, so that every layer is dense again.
void merge_svd(torch::nn::Module& module);

}  // namespace stoker
