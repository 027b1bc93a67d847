#include "kernels/cross_entropy.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/Reduction.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/nll_loss.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros_like.h>

#include "core/tensors/label_shapes.h"
#include "kernels/cross_entropy_calls.h"
#include "kernels/label_range.h"
#include "kernels/operation.h"
#include "runtime/device/transfer.h"
#include "runtime/device/widened.h"
#include "torch_compat/autograd_state.h"
#include "torch_compat/kernel_node.h"

namespace stoker {
namespace {

using fused::CrossEntropyKernel;
using fused::CrossEntropyRowsKernel;
using fused::Tensors;

/// Returns the Hessian of the mean loss times `direction`. The gradient is the softmax minus the smoothed labels, so
/// the softmax can be recovered from it.
at::Tensor hessian_times(const CrossEntropyKernel::Targets& targets, const at::Tensor& gradient,
                         const at::Tensor& direction) {
  const auto& [labels, count, ignored, smoothing] = targets;
  const at::Tensor column = at::tensor(labels).to(gradient.device()).unsqueeze(1);
  const at::Tensor counted = column.ne(ignored);
  const at::Tensor smoothed = at::zeros_like(gradient).scatter_(1, column * counted, 1 - smoothing) +
                              (smoothing / static_cast<double>(gradient.size(1)));
  const at::Tensor softmax = (gradient * count) + (smoothed * counted);
  return softmax * (direction - (softmax * direction).sum(1, /*keepdim=*/true)) / count;
}

/// The forward pass also computes the gradient, and saves that instead of the logits, which LibTorch also leaves free
/// to change. The gradient is a second output, so that autograd can differentiate it again.
class CrossEntropyNode final : public KernelNode {
 public:
  CrossEntropyNode(const CrossEntropyKernel& kernel, CrossEntropyKernel::Targets targets)
      : kernel_(&kernel), targets_(std::move(targets)) {}

  std::string name() const override { return "stoker::FusedCrossEntropyBackward"; }

 private:
  Tensors apply(Tensors&& gradients) override {
    const Tensors given = std::move(gradients);
    const at::Tensor gradient = saved(0);
    const bool is_last_use = !c10::GradMode::is_enabled() && !backward_retains_graph();
    if (is_last_use && given[0].defined() && !given[1].defined() && fused::kernels_accept_gradient(given[0])) {
      return {kernel_->backward(gradient, given[0])};
    }
    at::Tensor total = given[0].defined() ? gradient * given[0] : at::Tensor();
    if (given[1].defined()) {
      const at::Tensor second = hessian_times(targets_, gradient, given[1]);
      total = total.defined() ? total + second : second;
    }
    return {total};
  }

  const CrossEntropyKernel* kernel_;
  CrossEntropyKernel::Targets targets_;
};

/// Returns each row's loss. The backward pass recomputes the softmax from the logits, so that it can scale the gradient
/// before rounding it to their dtype.
class RowLossOperation final : public fused::OperationWithPlainForm {
 public:
  RowLossOperation(const CrossEntropyRowsKernel& kernel, const CrossEntropyOptions& options)
      : kernel_(&kernel), ignore_index_(options.ignore_index), smoothing_(options.label_smoothing) {}

  at::Tensor forward(const Tensors& inputs, Tensors* /*saved*/) const override {
    return kernel_->forward(inputs[0], inputs[1], inputs[0].size(1), ignore_index_, smoothing_,
                            /*writes_gradient=*/false);
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& /*wanted*/) const override {
    return {kernel_->backward(saved[0], saved[1], ignore_index_, smoothing_, given), {}};
  }

 private:
  at::Tensor plain_form(const Tensors& inputs) const override {
    return at::cross_entropy_loss(inputs[0], inputs[1], {}, at::Reduction::None, ignore_index_, smoothing_);
  }

  const CrossEntropyRowsKernel* kernel_;
  int64_t ignore_index_;
  double smoothing_;
};

bool suits_loss_kernels(const CrossEntropyOptions& options) {
  return !options.weight.defined() && options.label_smoothing >= 0 && options.label_smoothing <= 1;
}

const CrossEntropyRowsKernel* find_row_kernel(const at::Tensor& rows, const at::Tensor& targets,
                                              const CrossEntropyOptions& options) {
  constexpr int64_t kShortestRow = 128;  // In a shorter row, most of the kernel's threads would have no columns.
  return suits_loss_kernels(options) && rows.size(1) >= kShortestRow
             ? fused::find_kernel(&fused::DeviceKernels::cross_entropy_rows, {rows, targets})
             : nullptr;
}

/// Reshapes the scores to [items, classes].
at::Tensor item_rows(const at::Tensor& scores, int64_t class_dim) {
  if (scores.dim() == 2 && (class_dim == -1 || class_dim == 1)) {
    return scores;
  }
  return scores.movedim(class_dim, -1).reshape({-1, scores.size(class_dim)});
}

at::Tensor on_device_of(const at::Tensor& weight, const at::Tensor& scores) {
  return weight.defined() ? upload(weight, scores.device(), scores.scalar_type()) : weight;
}

struct LabelledRows {
  at::Tensor scores;
  at::Tensor labels;
};

LabelledRows rows_and_labels(const at::Tensor& scores, const at::Tensor& labels, int64_t class_dim,
                             int64_t ignore_index, std::string_view name) {
  const at::Tensor targets = class_labels(labels, scores, class_dim, name);
  check_uploaded_labels(name, labels, scores.size(class_dim), ignore_index);
  return {item_rows(scores, class_dim), targets.dim() == 1 ? targets : targets.flatten()};
}

/// `summed_loss` takes the class weights.
template <class Function>
LossValue class_loss(const at::Tensor& rows, const at::Tensor& targets, const CrossEntropyOptions& options,
                     Function summed_loss) {
  const at::Tensor weight = on_device_of(options.weight, rows);
  const at::Tensor sum = summed_loss(weight);
  const at::Tensor counted = targets.ne(options.ignore_index);
  if (!weight.defined()) {
    const at::Tensor count = counted.sum();
    return {sum.div(count.clamp_min(1)), count};
  }
  // With class weights, PyTorch's mean divides by the sum of the labels' weights.
  const at::Tensor count = weight.index_select(0, targets.mul(counted)).mul(counted).sum();
  return {sum.div(count.add(count.eq(0))), count};
}

LossValue mean_cross_entropy(const at::Tensor& logits, const at::Tensor& labels, const CrossEntropyOptions& options) {
  const auto reduce = [&](const at::Tensor& rows, const at::Tensor& targets, const at::Tensor& weight, int64_t how) {
    return at::cross_entropy_loss(rows, targets, weight, how, options.ignore_index, options.label_smoothing);
  };
  if (labels.is_floating_point() && labels.sizes() == logits.sizes()) {
    const at::Tensor rows = widened(item_rows(logits, options.class_dim));
    const at::Tensor probabilities = item_rows(labels, options.class_dim).to(rows.scalar_type());
    return {reduce(rows, probabilities, on_device_of(options.weight, rows), at::Reduction::Mean), rows.size(0)};
  }
  const auto [scores, targets] =
      rows_and_labels(logits, labels, options.class_dim, options.ignore_index, "cross_entropy");
  if (const CrossEntropyRowsKernel* kernel = find_row_kernel(scores, targets, options)) {
    return class_loss(scores, targets, options, [&](const at::Tensor& /*weight*/) {
      return fused::run_operation(std::make_shared<RowLossOperation>(*kernel, options), {scores, targets}).sum();
    });
  }
  const at::Tensor rows = widened(scores);  // A 16-bit sum would overflow or lose precision.
  if (std::optional<LossValue> value = cross_entropy_on_kernels(rows, targets, options)) {
    return *std::move(value);
  }
  return class_loss(rows, targets, options,
                    [&](const at::Tensor& weight) { return reduce(rows, targets, weight, at::Reduction::Sum); });
}

}  // namespace

std::optional<LossValue> cross_entropy_on_kernels(const at::Tensor& logits, const at::Tensor& labels,
                                                  const CrossEntropyOptions& options) {
  const CrossEntropyKernel* kernel =
      suits_loss_kernels(options) ? fused::find_kernel(&fused::DeviceKernels::cross_entropy, logits) : nullptr;
  if (kernel == nullptr) {
    return std::nullopt;
  }
  std::optional<CrossEntropyKernel::Targets> targets = kernel->read_targets(labels, logits.size(1), options);
  if (!targets) {
    return std::nullopt;
  }
  const int64_t count = targets->count;
  if (!fused::builds_graph(logits)) {
    return LossValue(kernel->forward(logits, *targets, nullptr), count);
  }
  at::Tensor gradient;
  const at::Tensor loss = [&] {
    const c10::NoGradGuard no_grad;
    return kernel->forward(logits, *targets, &gradient);
  }();
  make_node<CrossEntropyNode>(*kernel, *std::move(targets))->connect(logits, {loss, gradient}, gradient);
  return LossValue(loss, count);
}

LossValue cross_entropy(const at::Tensor& logits, const at::Tensor& labels, const CrossEntropyOptions& options) {
  LossValue value = mean_cross_entropy(logits, labels, options);
  CrossEntropyCalls::record({logits, labels, options, value.loss});
  return value;
}

LossValue negative_log_likelihood(const at::Tensor& log_probabilities, const at::Tensor& labels,
                                  const CrossEntropyOptions& options) {
  const auto [scores, targets] =
      rows_and_labels(log_probabilities, labels, options.class_dim, options.ignore_index, "nll");
  const at::Tensor rows = widened(scores);
  return class_loss(rows, targets, options, [&](const at::Tensor& weight) {
    return at::nll_loss(rows, targets, weight, at::Reduction::Sum, options.ignore_index);
  });
}

}  // namespace stoker
