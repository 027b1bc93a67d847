#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/core/metrics.h>
#include <stoker/core/model_output.h>
#include <stoker/core/saved_state.h>

namespace stoker {

/// A streaming metric scores an evaluation batch by batch, so that no predictions are kept.
class Metric {
 public:
  virtual ~Metric() = default;

  virtual void reset() = 0;
  /// The Trainer fills `output.labels` from the batch if the model left them undefined.
  virtual void update(const ModelOutput& output, const Batch& batch) = 0;
  /// Returns the values since the last reset. Their names have no prefix.
  virtual Metrics compute() const = 0;
  /// Returns the direction of the value `name`, or nothing if this metric does not report it.
  virtual std::optional<bool> greater_is_better(std::string_view /*name*/) const { return std::nullopt; }

  /// Returns what has been accumulated since the last reset. If a metric implements this and `add_sums`, each rank
  /// scores its own batches and the sums are added across ranks. Otherwise every batch and its output are all-gathered
  /// to every rank's CPU.
  virtual std::optional<SavedState> sums() const { return std::nullopt; }
  virtual void add_sums(const SavedState& /*sums*/) {}
};

/// Predictions may be a score for each class, class indices, or one binary score for each label.
struct ClassOptions {
  int64_t ignore_index = kIgnoreIndex;
  /// Says which dimension of the scores holds the classes. Use 1 for images.
  int64_t class_dim = -1;
  /// Binary scores require this, and a score above it is positive. Use 0 for logits, and 0.5 for probabilities.
  std::optional<double> threshold{};
};

/// Reports "accuracy", the fraction of labels that are predicted exactly.
std::shared_ptr<Metric> accuracy(const ClassOptions& options = {});

/// Reports "top_5_accuracy" for a `k` of 5: the fraction of labels that are among the `k` best-scored classes.
std::shared_ptr<Metric> top_k_accuracy(int64_t k, const ClassOptions& options = {});

enum class Average : uint8_t {
  /// Averages over the classes that occur among the labels or predictions.
  Macro,
  /// Pools the counts of all classes.
  Micro,
  /// Averages over the classes, weighting each by its number of labels.
  Weighted,
  /// Scores only class 1.
  Binary,
};

struct F1Options {
  Average average = Average::Macro;
  ClassOptions classes{};
  /// If it is given, the score of each class that occurs is reported too, as in "recall_cat".
  std::vector<std::string> class_names{};
};
using ClassScoreOptions = F1Options;

/// These report "precision", "recall" and "f1". In multi-label classification, each of a sample's binary labels is a
/// class. A score that would divide by zero is 0.
std::shared_ptr<Metric> precision(const ClassScoreOptions& options = {});
std::shared_ptr<Metric> recall(const ClassScoreOptions& options = {});
std::shared_ptr<Metric> f1(const ClassScoreOptions& options = {});

/// These report "iou" and "dice" for segmentation, from the pixels of all images together.
std::shared_ptr<Metric> iou(const ClassScoreOptions& options = {});
std::shared_ptr<Metric> dice(const ClassScoreOptions& options = {});

/// Reports "entity_f1", "entity_precision" and "entity_recall" for tagging, as seqeval does: an entity counts only if
/// its type and both of its ends are right. `labels` names each class, in the BIO or BIOES scheme, as in "O" and
/// "B-PER". The predictions are [rows, length, classes], and positions that are labelled -100 are passed over.
std::shared_ptr<Metric> entity_f1(const std::vector<std::string>& labels);

/// Reports no value, but report.html draws it. Keep the pointer to read it after an evaluation.
class ConfusionMatrix : public Metric {
 public:
  /// Returns int64 counts, with a row for each true class and a column for each predicted one.
  virtual at::Tensor counts() const = 0;
  virtual const std::vector<std::string>& class_names() const = 0;
};

std::shared_ptr<ConfusionMatrix> confusion_matrix(std::vector<std::string> class_names,
                                                  const ClassOptions& options = {});
/// Names the classes by their numbers.
std::shared_ptr<ConfusionMatrix> confusion_matrix(int64_t num_classes, const ClassOptions& options = {});

struct CurveOptions {
  int64_t ignore_index = kIgnoreIndex;
  int64_t class_dim = -1;
  /// The logits of several classes need a softmax to be compared across samples. Turn this off for probabilities.
  bool from_logits = true;
};

/// These report "roc_auc" and "average_precision". They are exact, so they keep every score. With two classes they are
/// those of class 1. With more, or with several binary labels, they are the mean of each against the rest.
std::shared_ptr<Metric> roc_auc(const CurveOptions& options = {});
std::shared_ptr<Metric> average_precision(const CurveOptions& options = {});

struct MseOptions {
  /// Labels with this value are padding.
  std::optional<double> ignore_index{};
};
using RegressionOptions = MseOptions;

/// These report "mse", "rmse" and "mae", over every element.
std::shared_ptr<Metric> mse(const RegressionOptions& options = {});
std::shared_ptr<Metric> rmse(const RegressionOptions& options = {});
std::shared_ptr<Metric> mae(const RegressionOptions& options = {});

/// Reports "r2", the coefficient of determination. For predictions of [samples, targets], it is the mean over the
/// targets. For any other shape, all elements count as one target.
std::shared_ptr<Metric> r2(const RegressionOptions& options = {});

/// Reports "perplexity", the exponential of the model's mean loss, which should be a plain cross-entropy.
std::shared_ptr<Metric> perplexity();

}  // namespace stoker
