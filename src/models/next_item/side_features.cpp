#include "models/next_item/side_features.h"

#include <limits>

#include "models/next_item/config.h"
#include "optim/gradients.h"
#include "pretrained/transformer.h"

namespace stoker::models {
namespace {

// Saved weights depend on these.
constexpr int64_t kWaves = 8;
constexpr double kSlowestWave = 1.0 / 16;
constexpr double kWaveHeight = 0.25;

/// Maps [tokens, numbers] to [tokens, features], as sines and cosines of a signed logarithm, each twice as fast as the
/// last. They are bounded at any scale with no statistics to learn, and all zero only for a number that is not finite.
at::Tensor as_waves(const at::Tensor& numbers) {
  const at::Tensor speeds = at::arange(kWaves, numbers.options()).exp2() * kSlowestWave;
  const at::Tensor angles = numbers.asinh().unsqueeze(2) * speeds;
  return (at::cat({angles.sin(), angles.cos()}, 2).nan_to_num(0) * kWaveHeight).flatten(1);
}

/// A list's changes count as a second number.
int64_t count_waves(const Feature& feature) {
  return 2 * kWaves * (feature.is_list ? 2 : 1);
}

/// Returns each value's change from the position before, which turns times into gaps. It subtracts before it rounds to
/// float32.
at::Tensor changes_along(const at::Tensor& lists) {
  const at::Tensor exact = lists.is_floating_point() ? widened(lists) : lists.to(at::kLong);
  const at::Tensor first =
      at::full({lists.size(0), 1}, std::numeric_limits<float>::quiet_NaN(), lists.options().dtype(at::kFloat));
  return at::cat({first, exact.diff(1, 1).to(at::kFloat)}, 1);
}

}  // namespace

SideFeatures::SideFeatures(const NextItemConfig& config) {
  torch::nn::Module& tables = add_level(*this, "categorical");
  int64_t numbers = 0;
  for (const Feature& feature : side_features_of(config.schema)) {
    if (feature.kind == FeatureKind::Categorical) {
      const Embedding table(feature.cardinality, config.d_model, {.init_std = config.initializer_range});
      categorical_.emplace_back(feature, tables.register_module(std::to_string(categorical_.size()), table));
    } else {
      continuous_.push_back(feature);
      numbers += count_waves(feature);
    }
  }
  if (numbers > 0) {
    projection_ = register_module(
        "continuous", Linear(numbers, config.d_model, {.bias = false, .init_std = config.initializer_range}));
  }
}

double SideFeatures::count_vectors(const Schema& schema) {
  double count = 0;
  for (const Feature& feature : side_features_of(schema)) {
    count += static_cast<double>(feature.kind == FeatureKind::Categorical ? feature.cardinality : count_waves(feature));
  }
  return count;
}

at::Tensor SideFeatures::add_to(at::Tensor embedded, const ItemLists& lists, const TokenLayout& layout) {
  for (auto& [feature, table] : categorical_) {
    embedded = embedded + table(layout.pack(lists.window_of(feature)));
  }
  if (continuous_.empty()) {
    return embedded;
  }
  std::vector<at::Tensor> numbers;
  for (const Feature& feature : continuous_) {
    const at::Tensor values = lists.window_of(feature);
    numbers.push_back(values.to(at::kFloat));
    if (feature.is_list) {
      numbers.push_back(changes_along(values));
    }
  }
  return embedded + projection_(as_waves(layout.pack(at::stack(numbers, 2))).to(embedded.scalar_type()));
}

}  // namespace stoker::models
