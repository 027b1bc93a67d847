#include "train/trial.h"

#include <algorithm>

#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "common/program.h"
#include "common/words.h"

namespace app {
namespace {

void check_label_range(const at::Tensor& labels, const at::Tensor& scores, const stoker::ClassOptions& classes,
                       const std::vector<std::string>& class_names) {
  if (labels.is_floating_point() || classes.threshold || scores.dim() < 2 ||
      std::abs(classes.class_dim) >= scores.dim()) {
    return;
  }
  const int64_t num_classes = scores.size(classes.class_dim);
  if (num_classes > 1 && std::ssize(class_names) > num_classes) {
    throw stoker::DataError(fmt::format("it has the {} classes {}, but the model has {}", class_names.size(),
                                        first_of(class_names), num_classes));
  }
  // The labels of a mapped file may be larger than memory, so they are read in parts.
  for (const at::Tensor& part : labels.split(1000)) {
    const at::Tensor ids = part.to(at::kLong);
    const at::Tensor wrong = ids.masked_select(ids.ne(classes.ignore_index) & (ids.lt(0) | ids.ge(num_classes)));
    if (wrong.numel() > 0) {
      throw stoker::DataError(fmt::format("it has the label {}, but the model {}", wrong[0].item<int64_t>(),
                                          num_classes == 1
                                              ? "gives one score, which --loss binary_cross_entropy_with_logits is for"
                                              : fmt::format("has the classes 0 to {}", num_classes - 1)));
    }
  }
}

/// A causal language model takes its own tokens as labels, and shifts them for its loss.
bool are_labels_the_tokens(const stoker::Batch& batch, const at::Tensor& labels) {
  const at::Tensor& tokens = batch.begin()->second;
  return labels.defined() && !labels.is_floating_point() && labels.dim() == 2 && tokens.sizes() == labels.sizes() &&
         (labels.to(at::kLong).eq(tokens.to(at::kLong)) | labels.to(at::kLong).lt(0)).all().item<bool>();
}

void check_loss(const stoker::ModelOutput& output, const stoker::Batch& batch, Split split, const TrainFlags& flags) {
  if (split == Split::Train && flags.loss.empty() && !output.has_loss()) {
    throw stoker::ArgumentError(fmt::format(
        "give --loss, such as mse or cross_entropy, since the model returns only {}", stoker::describe(output)));
  }
  const stoker::Logger logger = logger_for(flags.args);
  if (!flags.loss.empty() && output.has_loss() && output.predictions.defined() &&
      (split == Split::Train || flags.train.empty())) {
    logger.warn("the model returns a loss of its own, which --loss replaces. Leave --loss out to use the model's");
  }
  const bool scores_classes =
      std::ranges::any_of(flags.metrics, [](const std::string& name) { return name == "accuracy" || name == "f1"; });
  if (split == Split::Eval && scores_classes &&
      are_labels_the_tokens(batch, batch.find(flags.args.label_names.front()))) {
    logger.warn(
        "the labels are the input's own tokens, and accuracy and f1 do not shift them as a language model's loss does. "
        "Use perplexity");
  }
}

}  // namespace

void try_first_rows(stoker::Model& model, const stoker::TensorDict& fields, const std::string& source, Split split,
                    const TrainFlags& flags, const TableLayout& layout) try {
  const int64_t rows =
      split == Split::Train ? flags.args.per_device_train_batch_size : flags.args.per_device_eval_batch_size;
  stoker::Batch batch;
  for (const auto& [name, array] : fields) {
    batch.set(name, array.slice(0, 0, rows).clone());
  }
  const c10::NoGradGuard no_grad;
  model.set_training(false);
  const stoker::ModelOutput output = model.forward(batch);
  model.set_training(true);
  if (split == Split::Predict) {
    return;
  }
  check_loss(output, batch, split, flags);
  if (const std::optional<stoker::ClassOptions> classes = flags.classes(); classes && output.predictions.defined()) {
    check_label_range(fields[flags.args.label_names.front()], output.predictions, *classes, layout.class_names);
  }
} catch (const stoker::ArgumentError&) {
  throw;
} catch (const stoker::Error& error) {
  throw stoker::DataError(fmt::format("'{}' does not fit the model: {}", source, error.what()));
} catch (const c10::Error& error) {
  throw stoker::DataError(fmt::format("'{}' does not fit the model: {}", source, error.what_without_backtrace()));
}

}  // namespace app
