#include "kernels/linear_cross_entropy_chunks.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include <ATen/OpMathType.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/exp.h>
#include <ATen/ops/linear.h>

#include <stoker/runtime/autocast.h>

#include "kernels/operation.h"
#include "kernels/weight_casts.h"
#include "kernels/wide_product.h"
#include "runtime/device/widened.h"

namespace stoker::fused {
namespace {

/// A GPU's fastest GEMMs need sizes that are multiples of this.
constexpr int64_t kGemmAlignment = 64;

/// CUDA computes a 16-bit log-softmax in float32 and rounds only the result, which is precise enough to train on. The
/// CPU rounds the sum of exponentials too, and MPS is not known to do better.
bool widens_logits(const at::Tensor& like, bool trains) {
  return at::isReducedFloatingType(like.scalar_type()) && (!trains || like.is_cpu() || like.is_mps());
}

/// Appends classes whose weights are zero. The CPU would gain nothing for the copy.
at::Tensor with_aligned_classes(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.is_cpu() || tensor.size(0) % kGemmAlignment == 0) {
    return tensor;
  }
  const int64_t classes = tensor.size(0);
  at::DimVector shape(tensor.sizes());
  shape.front() += kGemmAlignment - (classes % kGemmAlignment);
  at::Tensor padded = tensor.new_empty(shape);
  padded.slice(0, 0, classes).copy_(tensor);
  padded.slice(0, classes).zero_();
  return padded;
}

/// The forward pass also computes the gradients of the summed loss, while the logits exist, and saves them after the
/// inputs. They are float32, so that they are in range whatever loss scale the backward pass multiplies them by.
class ChunkedLossOperation final : public OperationWithPlainForm {
 public:
  ChunkedLossOperation(at::Tensor labels, const at::Tensor& count, const LinearLossOptions& options,
                       int64_t chunk_bytes)
      : labels_(std::move(labels)),
        divisor_(count.clamp_min(1)),
        ignore_index_(options.ignore_index),
        smoothing_(options.label_smoothing),
        chunk_bytes_(chunk_bytes),
        autocast_(autocast_dtype(labels_.device().type())) {}

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    const bool trains = saved != nullptr;
    const int64_t classes = inputs[1].size(0);
    const at::Tensor hidden = autocast_weight(inputs[0]);
    const at::Tensor weight = with_aligned_classes(autocast_weight(inputs[1]));
    const at::Tensor bias = with_aligned_classes(autocast_weight(inputs[2]));
    const AutocastScope as_cast(hidden.device().type(), std::nullopt);

    const auto gradient_like = [&](const at::Tensor& input, const at::Tensor& cast) {
      const bool is_wanted = trains && input.defined() && input.requires_grad();
      return is_wanted ? cast.new_empty(cast.sizes(), at::toOpMathType(cast.scalar_type())) : at::Tensor();
    };
    const at::Tensor of_hidden = gradient_like(inputs[0], hidden);
    const at::Tensor of_weight = gradient_like(inputs[1], weight);
    const at::Tensor of_bias = gradient_like(inputs[2], bias);
    Tensors losses;
    const int64_t chunk = rows_at_once(weight, trains);
    for (int64_t start = 0; start < hidden.size(0); start += chunk) {
      const auto rows_of = [&](const at::Tensor& tensor) { return tensor.slice(0, start, start + chunk); };
      const at::Tensor logits = at::linear(rows_of(hidden), weight, bias);
      const auto* kernel = find_kernel(&DeviceKernels::cross_entropy_rows, {logits, rows_of(labels_)});
      const auto row_losses = kernel != nullptr ? kernel->forward : plain::cross_entropy_rows;
      losses.push_back(row_losses(logits, rows_of(labels_), classes, ignore_index_, smoothing_, trains));
      if (of_hidden.defined()) {
        multiply_into_wide(rows_of(of_hidden), logits, weight, /*accumulates=*/false);
      }
      if (of_weight.defined()) {
        multiply_into_wide(of_weight, logits.t(), rows_of(hidden), /*accumulates=*/start > 0);
      }
      if (of_bias.defined()) {
        const at::Tensor sum = logits.sum(0, /*keepdim=*/false, of_bias.scalar_type());
        start > 0 ? of_bias.add_(sum) : of_bias.copy_(sum);
      }
    }
    if (trains) {
      saved->insert(saved->end(), {of_hidden, of_weight, of_bias});
    }
    return (losses.size() == 1 ? losses.front() : at::cat(losses)).sum() / divisor_;
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& wanted) const override {
    const at::Tensor factor = given / divisor_;
    Tensors gradients;
    for (size_t i = 0; i < wanted.size(); ++i) {
      gradients.push_back(wanted[i] ? saved[wanted.size() + i].slice(0, 0, saved[i].size(0)) * factor : at::Tensor());
    }
    return gradients;
  }

  /// A device without kernels of its own always comes here.
  Tensors differentiable_backward(const Tensors& saved, const at::Tensor& given,
                                  const std::vector<bool>& wanted) const override {
    return c10::GradMode::is_enabled() ? OperationWithPlainForm::differentiable_backward(saved, given, wanted)
                                       : backward(saved, given, wanted);
  }

 private:
  int64_t rows_at_once(const at::Tensor& weight, bool trains) const {
    const int64_t row_bytes = weight.size(0) * weight.element_size() * (widens_logits(weight, trains) ? 4 : 1);
    return std::max<int64_t>(chunk_bytes_ / row_bytes / kGemmAlignment, 1) * kGemmAlignment;
  }

  at::Tensor plain_form(const Tensors& inputs) const override {
    const AutocastScope autocast(labels_.device().type(), autocast_);
    const at::Tensor logits = at::linear(inputs[0], inputs[1], inputs[2]);
    return cross_entropy(logits, labels_, {.ignore_index = ignore_index_, .label_smoothing = smoothing_}).loss;
  }

  at::Tensor labels_;
  at::Tensor divisor_;
  int64_t ignore_index_;
  double smoothing_;
  int64_t chunk_bytes_;
  std::optional<at::ScalarType> autocast_;
};

}  // namespace

LossValue linear_cross_entropy_in_chunks(const at::Tensor& hidden, const at::Tensor& weight, const at::Tensor& labels,
                                         const LinearLossOptions& options, int64_t chunk_bytes) {
  const at::Tensor count = labels.ne(options.ignore_index).sum();
  const auto operation = std::make_shared<ChunkedLossOperation>(labels, count, options, chunk_bytes);
  return {run_operation(operation, {hidden, weight, options.bias}), count};
}

// In training without smoothing, only `log_softmax` and `exp` pass over the logits.
at::Tensor plain::cross_entropy_rows(const at::Tensor& logits, const at::Tensor& labels, int64_t classes,
                                     int64_t ignore_index, double smoothing, bool writes_gradient) {
  const auto real = [classes](const at::Tensor& tensor) { return tensor.slice(1, 0, classes); };
  const at::Tensor is_ignored = labels.eq(ignore_index).unsqueeze(1);
  const at::Tensor targets = labels.unsqueeze(1).masked_fill(is_ignored, 0);
  if (classes < logits.size(1)) {
    logits.slice(1, classes).fill_(-std::numeric_limits<double>::infinity());
  }
  if (writes_gradient) {  // An ignored row becomes certain of class 0, which leaves it no gradient.
    const double certain = logits.scalar_type() == at::kHalf ? 65504 : 1e38;
    logits.slice(1, 0, 1).masked_fill_(is_ignored, certain);
  }
  const at::Tensor scores = (widens_logits(logits, writes_gradient) ? widened(logits) : logits).log_softmax(1);
  const at::Tensor of_target = real(scores).gather(1, targets);
  const at::Tensor losses = widened(of_target).neg();
  if (smoothing > 0) {
    const at::Tensor sum = real(scores).sum(1, /*keepdim=*/true, losses.scalar_type());
    losses.mul_(1 - smoothing).sub_(sum, smoothing / static_cast<double>(classes));
  }
  if (writes_gradient) {
    at::Tensor gradient = logits;
    at::exp_out(gradient, scores);
    // In 16 bits, a probability near 1 has too few digits left to subtract 1 from.
    gradient.scatter_(1, targets, of_target.expm1().to(gradient.scalar_type()));
    if (smoothing > 0) {
      const at::Tensor share = is_ignored.logical_not().to(gradient.scalar_type());
      real(gradient).sub_(share, smoothing / static_cast<double>(classes));
      gradient.scatter_(1, targets, gradient.gather(1, targets).add_(share, smoothing));
    }
  }
  return losses.masked_fill_(is_ignored, 0).squeeze(1);
}

}  // namespace stoker::fused
