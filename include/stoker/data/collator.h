#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <stoker/core/tensor_dict.h>
#include <stoker/runtime/rng.h>

namespace stoker {

/// Joins samples into a batch. It wraps any function of `(samples)`, or of `(samples, rng)` if it needs randomness.
/// Worker threads may call it concurrently.
class Collator {
 public:
  Collator() = default;
  template <std::invocable<const std::vector<Sample>&, Rng&> Function>
    requires(!std::same_as<Function, Collator>)
  Collator(Function function) : function_(std::move(function)) {}
  template <std::invocable<const std::vector<Sample>&> Function>
    requires(!std::same_as<Function, Collator>)
  Collator(Function function)
      : function_([function = std::move(function)](const std::vector<Sample>& samples, Rng& /*rng*/) {
          return function(samples);
        }) {}

  explicit operator bool() const { return static_cast<bool>(function_); }
  /// An empty collator calls `stack_samples`.
  Batch operator()(const std::vector<Sample>& samples, Rng& rng) const;
  bool is_training_only() const { return is_training_only_; }

 private:
  friend Collator training_only(Collator collator);

  std::function<Batch(const std::vector<Sample>&, Rng&)> function_;
  bool is_training_only_ = false;
};

/// Marks a collator that augments, so that evaluation stacks the samples instead of falling back on it.
inline Collator training_only(Collator collator) {
  collator.is_training_only_ = true;
  return collator;
}

/// Stacks each field along a new first dimension. The samples must have the same fields and shapes.
Batch stack_samples(const std::vector<Sample>& samples);

enum class PaddingSide : uint8_t { Right, Left };

struct PadOptions {
  /// Sets the padding value by field name. By default, a field whose name ends in "labels" is padded with -100, and the
  /// rest with 0.
  std::map<std::string, double> pad_values{};
  /// `attention_mask` marks the unpadded positions of this field. No mask is added if the samples already have one, or
  /// lack this field.
  std::string input_name = "input_ids";
  std::optional<int64_t> pad_to_multiple_of{};
  PaddingSide padding_side = PaddingSide::Right;
};

/// Pads the first dimension of each field to the batch's longest, then stacks.
Collator pad_collator(PadOptions options = {});

}  // namespace stoker
