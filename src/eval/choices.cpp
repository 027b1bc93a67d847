#include "eval/choices.h"

#include <string>
#include <utility>

#include "core/tensors/label_shapes.h"
#include "eval/best_items.h"
#include "eval/single_metric.h"

namespace stoker {
namespace {

void require_later(const at::Tensor& are_valid, std::string error, ReadbackQueue& readbacks) {
  readbacks.add({{"are_valid", are_valid.all()}}, [error = std::move(error)](const TensorDict& read) {
    if (!read["are_valid"].item<bool>()) {
      throw ModelError(error);
    }
  });
}

}  // namespace

Choices choices_of(const ModelOutput& output, const Batch& batch, const ClassOptions& options, std::string_view metric,
                   ReadbackQueue& readbacks) {
  require_predictions_and_labels(output, batch, metric);
  const at::Tensor scores =
      output.prediction_ids.defined() ? own_best_items(output, 1, metric).ids.select(-1, 0) : output.predictions;
  if (scores.is_floating_point() && scores.numel() != output.labels.numel()) {
    const at::Tensor labels = class_labels(output.labels, scores, options.class_dim, metric);
    return {.predicted = scores.argmax(options.class_dim), .labels = labels};
  }
  const at::Tensor labels = labels_in_shape(output.labels, scores.sizes(), scores, metric);
  if (!scores.is_floating_point()) {
    return {.predicted = scores.to(at::kLong), .labels = labels.to(at::kLong)};
  }
  const at::Tensor wide = labels.to(at::kFloat);
  if (!options.threshold) {
    std::string error = fmt::format(
        "{} was given one score a label, as {}, and cannot tell where yes begins; set its threshold to 0 "
        "for logits, or 0.5 for probabilities",
        metric, describe(scores));
    if (scores.dim() < 2 || scores.size(options.class_dim) < 2) {
      throw ModelError(error);
    }
    // The labels must be one-hot or soft.
    require_later(wide.sum(options.class_dim).sub(1).abs().le(1e-3), std::move(error), readbacks);
    return {.predicted = scores.argmax(options.class_dim), .labels = wide.argmax(options.class_dim)};
  }
  require_later(wide.eq(0).logical_or(wide.eq(1)).logical_or(wide.eq(options.ignore_index)),
                fmt::format("{} takes predictions of {} as one yes-or-no score a label, but the labels are not all "
                            "0 or 1; give it class indices",
                            metric, describe(scores)),
                readbacks);
  return {
      .predicted = scores.gt(*options.threshold).to(at::kLong), .labels = wide.to(at::kLong), .are_yes_or_no = true};
}

}  // namespace stoker
