#include <algorithm>
#include <numeric>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

std::optional<CrossEntropyKernel::Targets> read_targets(const at::Tensor& labels, int64_t classes,
                                                        const CrossEntropyOptions& options) {
  if (!labels.is_cpu()) {
    return std::nullopt;
  }
  const at::Tensor dense = labels.contiguous();
  CrossEntropyKernel::Targets targets;
  targets.labels.assign(dense.const_data_ptr<int64_t>(), dense.const_data_ptr<int64_t>() + dense.numel());
  targets.count = dense.numel() - std::ranges::count(targets.labels, options.ignore_index);
  targets.ignored = options.ignore_index;
  targets.smoothing = options.label_smoothing;
  const auto is_known = [&](int64_t label) { return label == options.ignore_index || (label >= 0 && label < classes); };
  if (targets.count == 0 || !std::ranges::all_of(targets.labels, is_known)) {
    return std::nullopt;
  }
  return targets;
}

at::Tensor cross_entropy_forward(const at::Tensor& given, const CrossEntropyKernel::Targets& targets,
                                 at::Tensor* saved) {
  if (saved != nullptr) {
    *saved = empty_floats(given.sizes());
  }
  float* gradient = saved != nullptr ? mutable_floats_of(*saved) : nullptr;
  const at::Tensor logits = given.contiguous();
  const int64_t classes = logits.size(1);
  const simd::Rows rows{floats_of(logits), classes};
  const simd::Kernels& table = cpu_kernels();
  std::vector<float> losses(targets.labels.size());
  for_each_row(std::ssize(targets.labels), threads_for(logits.numel()), [&](int64_t row, int64_t /*part*/) {
    float* room = gradient != nullptr ? gradient + (row * classes) : thread_scratch(classes);
    const int64_t label = targets.labels[static_cast<size_t>(row)];
    if (label == targets.ignored) {
      std::fill_n(room, classes, 0.0F);
      return;
    }
    losses[static_cast<size_t>(row)] =
        table.cross_entropy({rows[row], room, classes, label, static_cast<float>(targets.smoothing),
                             gradient != nullptr, 1 / static_cast<float>(targets.count)});
  });
  at::Tensor mean = empty_floats({});
  *mutable_floats_of(mean) =
      static_cast<float>(std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(targets.count));
  return mean;
}

at::Tensor cross_entropy_backward(const at::Tensor& gradient, const at::Tensor& loss_gradient) {
  return *floats_of(loss_gradient) == 1 ? gradient.detach() : gradient.detach().mul_(loss_gradient);
}

}  // namespace

CrossEntropyKernel cross_entropy_kernel() {
  return {.accepts = fit_cpu_kernels,
          .read_targets = read_targets,
          .forward = cross_entropy_forward,
          .backward = cross_entropy_backward};
}

}  // namespace stoker::fused::cpu
