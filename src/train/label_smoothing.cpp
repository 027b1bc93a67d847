#include "train/label_smoothing.h"

#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/optim/loss.h>

namespace stoker {
namespace {

/// What `label_smoothing_factor` needs and is not given, if anything.
std::string_view lack_for_smoothing(const ModelOutput& output, const at::Tensor& labels) {
  const at::Tensor& logits = output.predictions;
  if (!logits.defined() || !logits.is_floating_point() || logits.dim() < 2 || logits.size(-1) < 2 ||
      output.prediction_ids.defined()) {
    return "the logits of all classes as the predictions";
  }
  if (!labels.defined() || labels.is_floating_point()) {
    return "labels that are class ids";
  }
  return output.loss_terms.empty() ? "" : "a loss with no terms, since it replaces the whole";
}

}  // namespace

ModelOutput with_label_smoothing(ModelOutput output, const Batch& batch, const TrainingArguments& args) {
  if (args.label_smoothing_factor == 0) {
    return output;
  }
  const at::Tensor labels =
      output.labels.defined() || args.label_names.empty() ? output.labels : batch.find(args.label_names.front());
  if (!labels.defined() && !output.has_loss()) {
    return output;
  }
  if (const std::string_view lack = lack_for_smoothing(output, labels); !lack.empty()) {
    throw ModelError(
        fmt::format("label_smoothing_factor needs {}, but the model returned {} for the batch {}; set it to 0, and "
                    "smooth within the model's own loss",
                    lack, describe(output), describe(batch)));
  }
  LossValue smoothed = cross_entropy(output.predictions, labels, {.label_smoothing = args.label_smoothing_factor});
  output.loss = std::move(smoothed.loss);
  output.num_items = std::move(smoothed.num_items);
  return output;
}

}  // namespace stoker
