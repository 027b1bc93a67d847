#include "optim/dice_loss.h"

#include <ATen/ops/arange.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/runtime/autocast.h>

#include "core/tensors/label_shapes.h"
#include "kernels/label_range.h"
#include "runtime/device/widened.h"

namespace stoker {
namespace {

/// All three have the shape [samples, classes, pixels], except that `counted` may have one class.
struct DiceOperands {
  at::Tensor probabilities;
  at::Tensor truth;
  at::Tensor counted;
};

void check_dice_labels(const at::Tensor& labels, int64_t classes, int64_t ignore_index) {
  if (!labels.is_cpu()) {
    check_uploaded_labels("dice", labels, classes, ignore_index);
  } else if (const auto label = labels.is_floating_point()
                                    ? std::nullopt
                                    : first_out_of_range(labels.to(at::kLong), classes, ignore_index)) {
    throw ModelError(fmt::format("dice got the label {}, but has classes from 0 to {} and ignores {}", *label,
                                 classes - 1, ignore_index));
  }
}

DiceOperands operands_for_classes(const at::Tensor& logits, const at::Tensor& labels, const DiceOptions& options) {
  const at::Tensor ids = class_labels(labels, logits, options.class_dim, "dice").reshape({logits.size(0), 1, -1});
  const int64_t classes = logits.size(options.class_dim);
  check_dice_labels(labels, classes, options.ignore_index);
  return {.probabilities = logits.movedim(options.class_dim, 1).reshape({logits.size(0), classes, -1}).softmax(1),
          .truth = ids.eq(at::arange(classes, ids.options()).unsqueeze(1)).to(logits.scalar_type()),
          .counted = ids.ne(options.ignore_index)};
}

/// With one logit for each label, each channel is a mask of its own.
DiceOperands operands_for_masks(const at::Tensor& logits, const at::Tensor& labels, const DiceOptions& options) {
  const bool has_channels = logits.dim() > 2 && options.class_dim == 1;
  const at::Tensor masks = has_channels && labels.dim() + 1 == logits.dim() ? labels.unsqueeze(1) : labels;
  check_dice_labels(labels, /*classes=*/2, options.ignore_index);
  const std::vector<int64_t> shape = {logits.size(0), has_channels ? logits.size(1) : 1, -1};
  const at::Tensor truth =
      labels_in_shape(masks, logits.sizes(), logits, "dice").reshape(shape).to(logits.scalar_type());
  return {.probabilities = logits.reshape(shape).sigmoid(), .truth = truth, .counted = truth.ne(options.ignore_index)};
}

}  // namespace

LossValue dice_loss(const at::Tensor& logits, const at::Tensor& labels, const DiceOptions& options) {
  if (logits.dim() < 2) {
    throw ModelError(
        fmt::format("dice needs several scores for each sample, but the predictions are {}", describe(logits)));
  }
  const AutocastScope full_precision(logits.device().type(), std::nullopt);
  const auto [probabilities, truth, counted] =
      (logits.numel() == labels.numel() ? operands_for_masks : operands_for_classes)(widened(logits), labels, options);
  const at::Tensor overlap = probabilities.mul(truth).mul(counted).sum(2);
  const at::Tensor sizes = probabilities.add(truth).mul(counted).sum(2);
  return {overlap.mul(2).add(options.smooth).div(sizes.add(options.smooth)).neg().add(1).mean(), logits.size(0)};
}

}  // namespace stoker
