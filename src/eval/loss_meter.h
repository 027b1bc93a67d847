#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <stoker/core/metrics.h>
#include <stoker/core/model_output.h>

#include "runtime/device/device_scalar.h"

namespace stoker {

/// Sums losses and counts their items, so that a mean does not depend on how the items were cut into batches.
class LossMeter {
 public:
  /// Measures one batch on the device. `rows` stands in for an unset count. Throws if a loss is not a scalar.
  static LossMeter of(const ModelOutput& output, int64_t rows);
  void add(const LossMeter& other);

  /// Returns the number of items behind the loss. With terms alone, it counts those of all terms together.
  DeviceScalar num_items() const;
  /// Returns the mean loss, or 0 if there were no items. With terms alone, it is the weighted sum of their means.
  DeviceScalar total() const;
  /// Returns `total` on the host, or nothing if there were no items.
  std::optional<double> mean() const;
  /// Adds "loss", "loss_<name>" for each term, and each scalar under its name.
  void report(Metrics& metrics) const;

  /// Returns every sum and count, in an order that the terms fix.
  std::vector<DeviceScalar*> numbers();
  /// Returns a meter with the same terms and nothing counted.
  LossMeter emptied() const;

  nlohmann::json to_json() const;
  static LossMeter from_json(const nlohmann::json& sums);

 private:
  struct Sum {
    std::string name;  // Empty for the output's own `loss`.
    bool is_part_of_total = true;
    bool is_scalar = false;
    DeviceScalar loss{};
    DeviceScalar weighted_loss{};
    DeviceScalar count{};
  };

  void add(const Sum& sum);

  std::vector<Sum> sums_;
  /// One batch's total is its mean as it came, which saves the kernels that would divide the sum again.
  std::optional<DeviceScalar> total_on_device_;
};

/// Returns the tensor to differentiate: the output's `loss`, or the weighted sum of the terms that have items.
at::Tensor total_loss(const ModelOutput& output, int64_t rows);

/// Throws, naming what the model returned and what it was given, unless `output` has a loss.
void require_loss(const ModelOutput& output, const Batch& batch);

}  // namespace stoker
