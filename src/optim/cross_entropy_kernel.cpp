#include "optim/cross_entropy_kernel.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <ATen/core/Reduction.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/tensor.h>

#include "runtime/kernel_operation.h"

namespace stoker {
namespace {

/// The backward pass takes the softmax again, so that nothing but the logits is kept.
class CrossEntropyOperation final : public OperationWithPlainForm {
 public:
  CrossEntropyOperation(std::vector<int64_t> labels, int64_t count, const CrossEntropyOptions& options)
      : labels_(std::move(labels)),
        count_(count),
        ignored_(options.ignore_index),
        smoothing_(options.label_smoothing) {}

  at::Tensor forward(const Tensors& inputs, Tensors* /*saved*/) const override {
    const std::vector<float> losses = score(inputs[0], nullptr, 0);
    at::Tensor mean = empty_floats({});
    *mutable_floats_of(mean) =
        static_cast<float>(std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(count_));
    return mean;
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& /*wanted*/) const override {
    const at::Tensor gradient = empty_floats(saved[0].sizes());
    score(saved[0], mutable_floats_of(gradient), *floats_of(given) / static_cast<float>(count_));
    return {gradient};
  }

 private:
  /// Each row's loss. `gradient` may be null.
  std::vector<float> score(const at::Tensor& given, float* gradient, float gradient_scale) const {
    const at::Tensor logits = given.contiguous();
    const int64_t classes = logits.size(1);
    const kernels::Rows rows{floats_of(logits), classes};
    std::vector<float> losses(labels_.size());
    for_each_row(std::ssize(labels_), threads_for(logits.numel()), [&](int64_t row, int64_t /*part*/) {
      float* room = gradient != nullptr ? gradient + (row * classes) : thread_scratch(classes);
      const int64_t label = labels_[static_cast<size_t>(row)];
      if (label == ignored_) {
        std::fill_n(room, classes, 0.0F);
        return;
      }
      std::copy_n(rows[row], classes, room);
      losses[static_cast<size_t>(row)] = cpu_kernels().cross_entropy(
          {room, classes, label, static_cast<float>(smoothing_), gradient != nullptr, gradient_scale});
    });
    return losses;
  }

  at::Tensor plain_form(const Tensors& inputs) const override {
    return at::cross_entropy_loss(inputs[0], at::tensor(labels_), {}, at::Reduction::Mean, ignored_, smoothing_);
  }

  std::vector<int64_t> labels_;
  int64_t count_;
  int64_t ignored_;
  double smoothing_;
};

}  // namespace

std::optional<LossValue> cross_entropy_on_kernels(const at::Tensor& logits, const at::Tensor& labels,
                                                  const CrossEntropyOptions& options) {
  const bool is_usual = !options.weight.defined() && options.label_smoothing >= 0 && options.label_smoothing <= 1;
  if (!is_usual || !labels.is_cpu() || !fit_cpu_kernels(logits)) {
    return std::nullopt;
  }
  const at::Tensor dense = labels.contiguous();
  std::vector<int64_t> all(dense.const_data_ptr<int64_t>(), dense.const_data_ptr<int64_t>() + dense.numel());
  const int64_t count = std::ssize(all) - std::ranges::count(all, options.ignore_index);
  const auto is_known = [&, classes = logits.size(1)](int64_t label) {
    return label == options.ignore_index || (label >= 0 && label < classes);
  };
  if (count == 0 || !std::ranges::all_of(all, is_known)) {
    return std::nullopt;
  }
  return LossValue(run_operation(std::make_shared<CrossEntropyOperation>(std::move(all), count, options), {logits}),
                   count);
}

}  // namespace stoker
