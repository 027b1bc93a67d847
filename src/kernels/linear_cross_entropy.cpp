#include <algorithm>
#include <memory>
#include <utility>

#include <ATen/TensorOperators.h>
#include <ATen/ops/linear.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "kernels/checks.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/label_range.h"
#include "kernels/linear_cross_entropy_chunks.h"
#include "kernels/operation.h"
#include "kernels/plain.h"

namespace stoker::fused {
namespace {

/// The forward pass also computes the gradients, while the logits exist, and saves them after the inputs.
class LinearLossOperation final : public OperationWithPlainForm {
 public:
  LinearLossOperation(const LinearCrossEntropyKernel& kernel, at::Tensor labels, double smoothing)
      : kernel_(&kernel), labels_(std::move(labels)), smoothing_(smoothing) {}

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    Tensors gradients;
    at::Tensor loss = kernel_->forward(inputs, labels_, smoothing_, saved != nullptr ? &gradients : nullptr);
    if (saved != nullptr) {
      saved->insert(saved->end(), gradients.begin(), gradients.end());
    }
    return loss;
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& wanted) const override {
    Tensors gradients;
    for (size_t i = 0; i < wanted.size(); ++i) {
      gradients.push_back(wanted[i] ? saved[wanted.size() + i] * given : at::Tensor());
    }
    return gradients;
  }

 private:
  at::Tensor plain_form(const Tensors& inputs) const override {
    return cross_entropy(at::linear(inputs[0], inputs[1], inputs[2]), labels_, {.label_smoothing = smoothing_}).loss;
  }

  const LinearCrossEntropyKernel* kernel_;
  at::Tensor labels_;
  double smoothing_;
};

/// The plain form computes large logits twice. Chunks compute them once, but hold the weight's gradient twice, so they
/// serve where the logits are the larger.
LossValue loss_without_kernels(const at::Tensor& rows, const at::Tensor& weight, const at::Tensor& labels,
                               const LinearLossOptions& options) {
  const bool has_large_logits = rows.size(0) * weight.size(0) > std::max(plain::kScoresAtOnce, weight.numel());
  return has_large_logits && weight.layout() == at::kStrided
             ? linear_cross_entropy_in_chunks(rows, weight, labels, options, plain::kScoresAtOnce * sizeof(float))
             : plain::linear_cross_entropy(rows, weight, labels, options);
}

}  // namespace

LossValue linear_cross_entropy(const at::Tensor& hidden, const at::Tensor& weight, const at::Tensor& labels,
                               const LinearLossOptions& options) {
  constexpr std::string_view kName = "linear_cross_entropy";
  require_linear(kName, hidden, weight, options.bias);
  require_shape(kName, "label tensor", labels, hidden.sizes().slice(0, hidden.dim() - 1));
  if (!at::isIntegralType(labels.scalar_type(), /*includeBool=*/false)) {
    throw ModelError(fmt::format("{} needs whole-number class labels, but they are {}", kName, describe(labels)));
  }
  Range::between(0, 1).check("label_smoothing", options.label_smoothing);
  check_uploaded_labels(kName, labels, weight.size(0), options.ignore_index);
  const at::Tensor rows = hidden.reshape({labels.numel(), hidden.size(-1)});
  const at::Tensor targets = labels.flatten().to(at::kLong);
  if (!rows.is_cpu() && rows.numel() > 0 && weight.numel() > 0 && weight.layout() == at::kStrided) {
    return linear_cross_entropy_in_chunks(rows, weight, targets, options);
  }
  const LinearCrossEntropyKernel* kernel =
      find_kernel(&DeviceKernels::linear_cross_entropy, {rows, weight, options.bias});
  if ((kernel == nullptr && has_cpu_kernels()) || !targets.is_cpu()) {
    return plain::linear_cross_entropy(rows, weight, targets, options);
  }
  const at::Tensor counted = targets.ne(options.ignore_index).nonzero().flatten();
  const at::Tensor kept = targets.index_select(0, counted);
  if (kept.numel() == 0) {
    return plain::linear_cross_entropy(rows.index_select(0, counted), weight, kept, options);
  }
  for (const int64_t label : at::IntArrayRef(kept.const_data_ptr<int64_t>(), kept.numel())) {
    if (label < 0 || label >= weight.size(0)) {
      throw ModelError(fmt::format("{} got the label {}, but has classes from 0 to {} and ignores {}", kName, label,
                                   weight.size(0) - 1, options.ignore_index));
    }
  }
  const Tensors inputs = {kept.numel() < rows.size(0) ? rows.index_select(0, counted) : rows, weight, options.bias};
  if (kernel == nullptr) {
    return loss_without_kernels(inputs[0], weight, kept, options);
  }
  return {run_operation(std::make_shared<LinearLossOperation>(*kernel, kept, options.label_smoothing), inputs),
          kept.numel()};
}

}  // namespace stoker::fused
