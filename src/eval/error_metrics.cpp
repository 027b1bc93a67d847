#include <cmath>

#include <ATen/TensorOperators.h>
#include <ATen/ops/ones_like.h>

#include "core/json/json_values.h"
#include "core/tensors/label_shapes.h"
#include "eval/loss_meter.h"
#include "eval/single_metric.h"

namespace stoker {
namespace {

class RegressionMetric : public SingleMetric {
 public:
  void update(const ModelOutput& output, const Batch& batch) final {
    require_predictions_and_labels({.predictions = output.predictions, .labels = output.labels}, batch, name());
    const at::Tensor labels = labels_in_shape(output.labels, output.predictions.sizes(), output.predictions, name());
    readbacks().add({{"predictions", output.predictions}, {"labels", labels}}, [this](const TensorDict& read) {
      const at::Tensor given = read["labels"].cpu();
      const at::Tensor targets = given.to(at::kDouble);
      add_errors(read["predictions"].cpu().to(at::kDouble).sub(targets), targets,
                 options_.ignore_index ? given.ne(*options_.ignore_index) : at::Tensor());
    });
  }

 protected:
  RegressionMetric(std::string_view name, Better better, const RegressionOptions& options)
      : SingleMetric(name, better), options_(options) {}

 private:
  /// `counted` is undefined if all elements count.
  virtual void add_errors(const at::Tensor& errors, const at::Tensor& targets, const at::Tensor& counted) = 0;

  RegressionOptions options_;
};

class MeanError final : public RegressionMetric {
 public:
  enum class Kind : uint8_t { Squared, RootOfSquared, Absolute };

  MeanError(std::string_view name, Kind kind, const RegressionOptions& options)
      : RegressionMetric(name, Better::Less, options), kind_(kind) {}

  void add_sums(const SavedState& sums) override {
    total_ += sums.values.get<double>("total");
    elements_ += sums.values.get<double>("elements");
  }

 private:
  void add_errors(const at::Tensor& errors, const at::Tensor& /*targets*/, const at::Tensor& counted) override {
    const at::Tensor kept = counted.defined() ? errors.masked_select(counted) : errors;
    total_ += (kind_ == Kind::Absolute ? kept.abs() : kept.square()).sum().item<double>();
    elements_ += static_cast<double>(kept.numel());
  }

  SavedState saved_sums() const override {
    return {.values = JsonObject::from_json({{"total", number_to_json(total_)}, {"elements", elements_}})};
  }

  void clear_sums() override { total_ = elements_ = 0; }

  double value() const override {
    const double mean = elements_ > 0 ? total_ / elements_ : NAN;
    return kind_ == Kind::RootOfSquared ? std::sqrt(mean) : mean;
  }

  Kind kind_;
  double total_ = 0;
  double elements_ = 0;
};

/// Merges each batch's mean and squared deviations, since a sum of squares would cancel for targets far from zero.
class RSquared final : public RegressionMetric {
 public:
  explicit RSquared(const RegressionOptions& options) : RegressionMetric("r2", Better::Greater, options) {}

  void add_sums(const SavedState& sums) override {
    const TensorDict& more = sums.tensors;
    if (sums_.empty() || more.empty()) {
      sums_ = sums_.empty() ? more : sums_;
      return;
    }
    if (more["count"].sizes() != sums_["count"].sizes()) {
      throw ModelError(fmt::format("r2 needs the same targets in every batch, but got {} and then {}",
                                   sums_["count"].numel(), more["count"].numel()));
    }
    const at::Tensor count = sums_["count"] + more["count"];
    const at::Tensor shift = more["mean"] - sums_["mean"];
    const at::Tensor share = more["count"] / count.clamp_min(1);
    sums_ = {{"count", count},
             {"mean", sums_["mean"] + (shift * share)},
             {"deviations", sums_["deviations"] + more["deviations"] + (shift.square() * sums_["count"] * share)},
             {"errors", sums_["errors"] + more["errors"]}};
  }

 private:
  void add_errors(const at::Tensor& errors, const at::Tensor& targets, const at::Tensor& counted) override {
    const auto sum_by_target = [&](const at::Tensor& values) {
      const at::Tensor kept = counted.defined() ? values.where(counted, 0) : values;
      return kept.dim() == 2 ? kept.sum(0) : kept.sum().view({1});
    };
    const at::Tensor count = sum_by_target(at::ones_like(targets));
    const at::Tensor mean = sum_by_target(targets) / count.clamp_min(1);
    add_sums({.tensors = {{"count", count},
                          {"mean", mean},
                          {"deviations", sum_by_target(targets.sub(mean).square())},
                          {"errors", sum_by_target(errors.square())}}});
  }

  SavedState saved_sums() const override { return {.tensors = sums_}; }

  void clear_sums() override { sums_ = {}; }

  /// As in scikit-learn, a constant target scores 1 if it is met exactly, and otherwise 0.
  double value() const override {
    if (sums_.empty()) {
      return NAN;
    }
    const at::Tensor explained = 1 - (sums_["errors"] / sums_["deviations"]);
    const at::Tensor scores = explained.where(sums_["deviations"].ne(0), sums_["errors"].eq(0).to(at::kDouble));
    return scores.masked_select(sums_["count"].gt(0)).mean().item<double>();
  }

  /// Each tensor has one number for each target.
  TensorDict sums_;
};

class Perplexity final : public SingleMetric {
 public:
  Perplexity() : SingleMetric("perplexity", Better::Less) {}

  void update(const ModelOutput& output, const Batch& batch) override {
    require_loss(output, batch);
    readbacks().add(LossMeter::of(output, num_rows(batch)), losses_);
  }

  void add_sums(const SavedState& sums) override { losses_.add(LossMeter::from_json(sums.values.json()["losses"])); }

 private:
  SavedState saved_sums() const override { return {.values = JsonObject::from_json({{"losses", losses_.to_json()}})}; }

  void clear_sums() override { losses_ = {}; }

  double value() const override { return std::exp(losses_.mean().value_or(NAN)); }

  LossMeter losses_;
};

}  // namespace

std::shared_ptr<Metric> mse(const RegressionOptions& options) {
  return std::make_shared<MeanError>("mse", MeanError::Kind::Squared, options);
}

std::shared_ptr<Metric> rmse(const RegressionOptions& options) {
  return std::make_shared<MeanError>("rmse", MeanError::Kind::RootOfSquared, options);
}

std::shared_ptr<Metric> mae(const RegressionOptions& options) {
  return std::make_shared<MeanError>("mae", MeanError::Kind::Absolute, options);
}

std::shared_ptr<Metric> r2(const RegressionOptions& options) {
  return std::make_shared<RSquared>(options);
}

std::shared_ptr<Metric> perplexity() {
  return std::make_shared<Perplexity>();
}

}  // namespace stoker
