#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/eval/metric.h>

#include "eval/readback_queue.h"

namespace stoker {

inline void require_predictions_and_labels(const ModelOutput& output, const Batch& batch, std::string_view metric) {
  if ((!output.predictions.defined() && !output.prediction_ids.defined()) || !output.labels.defined()) {
    throw ModelError(fmt::format(
        "{} needs predictions and labels, but the model returned {} for the batch {}{}", metric, describe(output),
        describe(batch), output.labels.defined() ? "" : "; set label_names to the field that holds the labels"));
  }
}

/// This is the base of metrics that report one value, and perhaps its parts.
class SingleMetric : public Metric {
 public:
  void reset() final {
    readbacks_.clear();
    clear_sums();
  }
  Metrics compute() const final {
    readbacks_.finish();
    Metrics all = parts();
    all[name_] = value();
    return all;
  }
  std::optional<SavedState> sums() const final {
    readbacks_.finish();
    return saved_sums();
  }
  std::optional<bool> greater_is_better(std::string_view name) const final {
    return name == name_ || is_part(name) ? std::optional(better_ == Better::Greater) : std::nullopt;
  }

 protected:
  enum class Better : uint8_t { Less, Greater };

  SingleMetric(std::string_view name, Better better) : name_(name), better_(better) {}
  std::string_view name() const { return name_; }
  /// `update` adds to the sums through this, so that it does not wait for an accelerator.
  ReadbackQueue& readbacks() { return readbacks_; }

 private:
  virtual void clear_sums() = 0;
  virtual SavedState saved_sums() const = 0;
  /// Returns NaN if nothing was scored.
  virtual double value() const = 0;
  virtual Metrics parts() const { return {}; }
  virtual bool is_part(std::string_view /*name*/) const { return false; }

  std::string name_;
  Better better_;
  mutable ReadbackQueue readbacks_;
};

}  // namespace stoker
