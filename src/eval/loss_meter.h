#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <stoker/core/metrics.h>
#include <stoker/core/model_output.h>

namespace stoker {

/// Sums losses and counts their items, so that a mean does not depend on how the items were cut into batches.
class LossMeter {
 public:
  /// `rows` stands in for an unset count. Throws where a loss is not one number.
  void add(const ModelOutput& output, int64_t rows);
  void add(const LossMeter& other);

  /// The items behind the loss; with terms alone, those of all terms together.
  double num_items() const;
  /// With terms alone, the weighted sum of their means. Nothing where there were no items.
  std::optional<double> mean() const;
  /// Adds "loss", and "loss_<name>" for each term.
  void report(Metrics& metrics) const;

  nlohmann::json to_json() const;
  static LossMeter from_json(const nlohmann::json& sums);

 private:
  struct Sum {
    std::string name;  // Empty for the output's own `loss`.
    bool is_part_of_total = true;
    double loss = 0;
    double weighted_loss = 0;
    double count = 0;
  };

  void add(const Sum& sum);

  std::vector<Sum> sums_;
};

/// The tensor to differentiate: the output's `loss`, or the weighted sum of the terms that have items.
at::Tensor total_loss(const ModelOutput& output, int64_t rows);

/// Throws, naming what the model returned and what it was given, unless `output` has a loss.
void require_loss(const ModelOutput& output, const Batch& batch);

}  // namespace stoker
