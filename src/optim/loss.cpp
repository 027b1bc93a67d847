#include <algorithm>
#include <limits>

#include <ATen/core/Reduction.h>
#include <ATen/ops/binary_cross_entropy.h>
#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/huber_loss.h>
#include <ATen/ops/l1_loss.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/tensor.h>

#include <stoker/optim/loss.h>
#include <stoker/runtime/autocast.h>

#include "core/messages/range.h"
#include "core/tensors/label_shapes.h"
#include "kernels/cross_entropy.h"
#include "kernels/label_range.h"
#include "optim/dice_loss.h"
#include "runtime/device/device_constant.h"
#include "runtime/device/widened.h"

namespace stoker {
namespace {

at::Tensor read_weights(OptionReader& read, std::string_view name) {
  const auto weights = read.find<std::vector<double>>(name);
  return weights ? at::tensor(*weights) : at::Tensor();
}

CrossEntropyOptions read_class_options(OptionReader& read) {
  return {.ignore_index = read.get("ignore_index", kIgnoreIndex),
          .weight = read_weights(read, "weight"),
          .class_dim = read.get<int64_t>("class_dim", -1)};
}

using ClassLoss = LossValue (*)(const at::Tensor& scores, const at::Tensor& labels, const CrossEntropyOptions& options);

Loss with_weights_on_device(const CrossEntropyOptions& options, ClassLoss loss) {
  return [options, weight = DeviceConstant(options.weight), loss](const at::Tensor& scores, const at::Tensor& labels) {
    if (scores.is_cpu()) {
      return loss(scores, labels, options);
    }
    CrossEntropyOptions placed = options;
    placed.weight = weight.on(scores.device(), at::promote_types(scores.scalar_type(), at::kFloat));
    return loss(scores, labels, placed);
  };
}

Loss make_cross_entropy(OptionReader& read) {
  CrossEntropyOptions options = read_class_options(read);
  options.label_smoothing = Range::between(0, 1).check("label_smoothing", read.get("label_smoothing", 0.0));
  return with_weights_on_device(options, cross_entropy);
}

Loss make_nll(OptionReader& read) {
  return with_weights_on_device(read_class_options(read), negative_log_likelihood);
}

/// Makes a loss that averages over every element whose label is not the ignore index. Any number may be a regression
/// target, so regression losses have no ignore index by default.
template <class Function>
Loss element_loss(OptionReader& read, const Function& reduced_loss,
                  std::optional<double> usual_ignored = std::nullopt) {
  const std::optional<double> asked = read.find<double>("ignore_index");
  return [name = read.owner(), ignored = asked ? asked : usual_ignored, reduced_loss](const at::Tensor& given,
                                                                                      const at::Tensor& labels) {
    const at::Tensor predictions = widened(given);  // The labels are cast to this dtype, and must keep their precision.
    const AutocastScope full_precision(predictions.device().type(), std::nullopt);
    const at::Tensor targets =
        labels_in_shape(labels, predictions.sizes(), predictions, name).to(predictions.scalar_type());
    if (!ignored) {
      return LossValue(reduced_loss(predictions, targets, at::Reduction::Mean), predictions.numel());
    }
    const at::Tensor left_out = targets.eq(*ignored);
    const at::Tensor each =
        reduced_loss(predictions, targets.masked_fill(left_out, 0), at::Reduction::None).masked_fill(left_out, 0);
    const at::Tensor count = left_out.logical_not().sum();
    return LossValue(each.sum().div(count.clamp_min(1)), count);
  };
}

Loss make_mse(OptionReader& read) {
  return element_loss(read, [](const auto& x, const auto& y, int64_t how) { return at::mse_loss(x, y, how); });
}

Loss make_l1(OptionReader& read) {
  return element_loss(read, [](const auto& x, const auto& y, int64_t how) { return at::l1_loss(x, y, how); });
}

Loss make_huber(OptionReader& read) {
  const double delta = Range::above(0).check("huber's delta", read.get("delta", 1.0));
  return element_loss(read,
                      [delta](const auto& x, const auto& y, int64_t how) { return at::huber_loss(x, y, how, delta); });
}

at::Tensor binary_loss(const at::Tensor& x, const at::Tensor& y, int64_t how) {
  // The kernel throws on a NaN, which should only skip the optimizer step. So it gets a placeholder, and the NaN is
  // added back afterwards.
  const at::Tensor is_nan = x.isnan();
  return at::binary_cross_entropy(x.masked_fill(is_nan, 0.5), y, {}, how).add(x.detach().mul(is_nan).sum());
}

/// CUDA's kernel asserts that both are from 0 to 1, and the host cannot see them. Any other value makes the loss NaN.
at::Tensor binary_loss_without_assert(const at::Tensor& x, const at::Tensor& y, int64_t how) {
  const at::Tensor is_bad = x.clamp(0, 1).ne(x).logical_or_(y.clamp(0, 1).ne(y));
  return binary_loss(x.masked_fill(is_bad, std::numeric_limits<double>::quiet_NaN()), y.masked_fill(is_bad, 0), how);
}

Loss make_binary_cross_entropy(OptionReader& read) {
  const auto reduced = [](const at::Tensor& x, const at::Tensor& y, int64_t how) {
    return (x.is_cpu() ? binary_loss : binary_loss_without_assert)(x, y, how);
  };
  const auto ignored = static_cast<int64_t>(std::clamp(read.get<double>("ignore_index", kIgnoreIndex), -1e18, 1e18));
  return [name = read.owner(), ignored, loss = element_loss(read, reduced, kIgnoreIndex)](const at::Tensor& predictions,
                                                                                          const at::Tensor& labels) {
    check_uploaded_labels(name, labels, /*classes=*/2, ignored);
    return loss(predictions, labels);
  };
}

Loss make_binary_cross_entropy_with_logits(OptionReader& read) {
  const auto loss = [positive = DeviceConstant(read_weights(read, "pos_weight"))](const auto& x, const auto& y,
                                                                                  int64_t how) {
    return at::binary_cross_entropy_with_logits(x, y, {}, positive.on(x.device(), x.scalar_type()), how);
  };
  return element_loss(read, loss, kIgnoreIndex);
}

/// The floor keeps the gradient finite where nothing is missed and gamma is below 1.
at::Tensor focal_factor(const at::Tensor& missed_probability, double gamma) {
  return missed_probability.clamp_min(1e-30).pow(gamma);
}

double read_gamma(OptionReader& read) {
  return Range::at_least(0).check("focal's gamma", read.get("gamma", 2.0));
}

Loss make_focal(OptionReader& read) {
  const CrossEntropyOptions options = read_class_options(read);
  return [gamma = read_gamma(read), class_dim = options.class_dim,
          nll = with_weights_on_device(options, negative_log_likelihood)](const at::Tensor& logits,
                                                                          const at::Tensor& labels) {
    class_labels(labels, logits, class_dim, "focal");
    // A class that is ruled out with -inf would make the gradient NaN.
    const at::Tensor log_probabilities = widened(logits).log_softmax(class_dim).clamp_min(-1e30);
    return nll(focal_factor(log_probabilities.expm1().neg(), gamma).mul(log_probabilities), labels);
  };
}

Loss make_binary_focal_with_logits(OptionReader& read) {
  const std::optional<double> alpha = read.find<double>("alpha");
  Range::between(0, 1).check("focal's alpha", alpha.value_or(0));
  const auto loss = [gamma = read_gamma(read), alpha](const at::Tensor& x, const at::Tensor& y, int64_t how) {
    const at::Tensor missed = x.sigmoid().lerp(x.neg().sigmoid(), y);
    at::Tensor each =
        at::binary_cross_entropy_with_logits(x, y, {}, {}, at::Reduction::None).mul(focal_factor(missed, gamma));
    if (alpha) {
      each = each.mul(y.mul((2 * *alpha) - 1).add(1 - *alpha));
    }
    return how == at::Reduction::Mean ? each.mean() : each;
  };
  return element_loss(read, loss, kIgnoreIndex);
}

Loss make_dice(OptionReader& read) {
  const DiceOptions options{.ignore_index = read.get("ignore_index", kIgnoreIndex),
                            .class_dim = read.get<int64_t>("class_dim", -1),
                            .smooth = Range::above(0).check("dice's smooth", read.get("smooth", 1.0))};
  return [options](const at::Tensor& logits, const at::Tensor& labels) { return dice_loss(logits, labels, options); };
}

}  // namespace

Loss::Loss(const Spec& spec) : Loss(loss_registry().create(spec)) {}

Registry<Loss>& loss_registry() {
  static Registry<Loss> registry("loss",
                                 {
                                     {"cross_entropy", make_cross_entropy},
                                     {"nll", make_nll},
                                     {"binary_cross_entropy", make_binary_cross_entropy},
                                     {"binary_cross_entropy_with_logits", make_binary_cross_entropy_with_logits},
                                     {"mse", make_mse},
                                     {"l1", make_l1},
                                     {"huber", make_huber},
                                     {"focal", make_focal},
                                     {"binary_focal_with_logits", make_binary_focal_with_logits},
                                     {"dice", make_dice},
                                 });
  return registry;
}

}  // namespace stoker
