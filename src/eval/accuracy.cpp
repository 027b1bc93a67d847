#include <algorithm>
#include <cmath>

#include "core/messages/range.h"
#include "core/tensors/label_shapes.h"
#include "eval/choices.h"
#include "eval/single_metric.h"

namespace stoker {
namespace {

class Accuracy final : public SingleMetric {
 public:
  Accuracy(std::string_view name, int64_t top_k, const ClassOptions& options)
      : SingleMetric(name, Better::Greater), top_k_(top_k), options_(options) {}

  void update(const ModelOutput& output, const Batch& batch) override {
    if (top_k_ == 1) {
      const Choices choices = choices_of(output, batch, options_, name(), readbacks());
      count(choices.predicted.eq(choices.labels), choices.labels);
      return;
    }
    require_predictions_and_labels(output, batch, name());
    const at::Tensor& scores = output.predictions;
    if (output.prediction_ids.defined() || !scores.is_floating_point()) {
      throw ModelError(
          fmt::format("{} needs a score for each class; for a model's own top items, use recall_at", name()));
    }
    const int64_t dim = options_.class_dim;
    const at::Tensor labels = class_labels(output.labels, scores, dim, name());
    count(std::get<1>(scores.topk(std::min(top_k_, scores.size(dim)), dim)).eq(labels.unsqueeze(dim)).any(dim), labels);
  }

  void add_sums(const SavedState& sums) override {
    correct_ += sums.values.get<double>("correct");
    counted_ += sums.values.get<double>("counted");
  }

 private:
  void count(const at::Tensor& is_right, const at::Tensor& labels) {
    const at::Tensor counted = labels.ne(options_.ignore_index);
    readbacks().add({{"correct", is_right.logical_and(counted).sum()}, {"counted", counted.sum()}},
                    [this](const TensorDict& read) {
                      correct_ += read["correct"].item<double>();
                      counted_ += read["counted"].item<double>();
                    });
  }

  SavedState saved_sums() const override { return {.values = {{"correct", correct_}, {"counted", counted_}}}; }

  void clear_sums() override { correct_ = counted_ = 0; }

  double value() const override { return counted_ > 0 ? correct_ / counted_ : NAN; }

  int64_t top_k_;
  ClassOptions options_;
  double correct_ = 0;
  double counted_ = 0;
};

}  // namespace

std::shared_ptr<Metric> accuracy(const ClassOptions& options) {
  return std::make_shared<Accuracy>("accuracy", 1, options);
}

std::shared_ptr<Metric> top_k_accuracy(int64_t k, const ClassOptions& options) {
  Range::at_least(1).check("top_k_accuracy's k", k);
  return std::make_shared<Accuracy>(fmt::format("top_{}_accuracy", k), k, options);
}

}  // namespace stoker
