#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include <stoker/core/metrics.h>
#include <stoker/core/model_output.h>
#include <stoker/core/saved_state.h>

namespace stoker {

/// Scores an evaluation batch by batch, so that no predictions are kept.
class Metric {
 public:
  virtual ~Metric() = default;

  virtual void reset() = 0;
  /// The Trainer fills `output.labels` from the batch where the model left them undefined.
  virtual void update(const ModelOutput& output, const Batch& batch) = 0;
  /// The figures since the last reset, without a prefix.
  virtual Metrics compute() const = 0;
  /// The direction of the figure `name`, if it is this metric's.
  virtual std::optional<bool> greater_is_better(std::string_view /*name*/) const { return std::nullopt; }

  /// What it has counted since the last reset. With these two, each rank scores its own batches and the ranks add up
  /// their sums. Without them, every batch and its output are sent to every rank's CPU.
  virtual std::optional<SavedState> sums() const { return std::nullopt; }
  virtual void add_sums(const SavedState& /*sums*/) {}
};

/// Predictions may be scores for each class, class indices, or one yes-or-no score a label.
struct ClassOptions {
  int64_t ignore_index = kIgnoreIndex;
  /// Where the classes are in the scores. Use 1 for images.
  int64_t class_dim = -1;
  /// Required for one score a label, where above it means yes: 0 for logits, and 0.5 for probabilities.
  std::optional<double> threshold{};
};

/// "accuracy": the share of labels predicted exactly.
std::shared_ptr<Metric> accuracy(const ClassOptions& options = {});

enum class Average : uint8_t {
  /// The mean over the classes that occur among the labels or predictions.
  Macro,
  /// From the counts of all classes together.
  Micro,
  /// The mean over classes, each weighted by its number of labels.
  Weighted,
  /// Class 1 alone.
  Binary,
};

struct F1Options {
  Average average = Average::Macro;
  ClassOptions classes{};
};

/// "f1". Where each sample has several yes-or-no labels, each of those is a class.
std::shared_ptr<Metric> f1(const F1Options& options = {});

struct MseOptions {
  /// A label value that marks padding.
  std::optional<double> ignore_index{};
};

/// "mse": the mean squared error over every element.
std::shared_ptr<Metric> mse(const MseOptions& options = {});

/// "perplexity": e to the mean of the model's loss, which should be a plain cross-entropy.
std::shared_ptr<Metric> perplexity();

}  // namespace stoker
