#include <algorithm>
#include <numeric>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

/// A chunk's logits should fit in an L3 cache, but it needs enough rows for its GEMMs to be efficient.
int64_t logit_rows_at_once(int64_t classes) {
  constexpr int64_t kLogitsInCache = int64_t{1} << 21;
  constexpr int64_t kMostLogits = int64_t{1} << 25;
  return std::max(kLogitsInCache / classes, std::clamp<int64_t>(kMostLogits / classes, 1, 128));
}

void score_logits(const simd::OutputRows& logits, const int64_t* labels, double smoothing, int64_t classes, Span rows,
                  bool differentiates, std::vector<float>& losses) {
  for_each_row(rows.size(), threads_for(rows.size() * classes), [&](int64_t row, int64_t /*part*/) {
    losses[static_cast<size_t>(rows.begin + row)] =
        cpu_kernels().cross_entropy({.logits = logits[row],
                                     .gradient = logits[row],
                                     .classes = classes,
                                     .label = labels[rows.begin + row],
                                     .smoothing = static_cast<float>(smoothing),
                                     .differentiates = differentiates,
                                     .gradient_scale = 1 / static_cast<float>(losses.size())});
  });
}

at::Tensor linear_cross_entropy_forward(const Tensors& inputs, const at::Tensor& labels, double smoothing,
                                        Tensors* saved) {
  const GemmOperand hidden(widened(inputs[0]));
  const GemmOperand weight(inputs[1]);
  const at::Tensor bias = contiguous(inputs[2]);
  const int64_t classes = weight.rows();
  const int64_t width = weight.columns();
  Tensors gradients(inputs.size());
  for (size_t i = 0; saved != nullptr && i < inputs.size(); ++i) {
    gradients[i] = inputs[i].defined() && inputs[i].requires_grad() ? empty_floats(inputs[i].sizes()) : at::Tensor();
  }
  const int64_t most_rows = logit_rows_at_once(classes);
  const int64_t chunks = (hidden.rows() + most_rows - 1) / most_rows;
  // A multiple of a large power of two would make the rows share cache sets.
  const int64_t stride = ((classes + 31) / 32 * 32) + 16;
  const at::Tensor memory = empty_floats({(hidden.rows() + chunks - 1) / chunks, stride});
  const simd::OutputRows logits{mutable_floats_of(memory), stride};
  const simd::Matrix slopes{logits.data, stride, 1};
  const float one = 1;
  std::vector<float> losses(static_cast<size_t>(hidden.rows()));
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    const Span rows = share_of(hidden.rows(), chunk, chunks);
    const simd::Matrix own = hidden.matrix().from(rows.begin, 0);
    gemm({rows.size(), classes, width, own, weight.matrix().transposed(), logits, floats_of(bias)});
    score_logits(logits, labels.const_data_ptr<int64_t>(), smoothing, classes, rows, saved != nullptr, losses);
    if (float* of_rows = mutable_floats_of(gradients[0])) {
      gemm({rows.size(), width, classes, slopes, weight.matrix(), {of_rows + (rows.begin * width), width}});
    }
    if (float* of_weight = mutable_floats_of(gradients[1])) {
      gemm({classes, width, rows.size(), slopes.transposed(), own, {of_weight, width}, nullptr, chunk > 0});
    }
    if (float* of_bias = mutable_floats_of(gradients[2])) {
      gemm({1, classes, rows.size(), {&one, 1, 0}, slopes, {of_bias, classes}, nullptr, chunk > 0});
    }
  }
  if (saved != nullptr) {
    *saved = std::move(gradients);
  }
  return empty_floats({}).fill_(std::accumulate(losses.begin(), losses.end(), 0.0) /
                                static_cast<double>(hidden.rows()));
}

}  // namespace

LinearCrossEntropyKernel linear_cross_entropy_kernel() {
  return {.accepts = fit_cpu_layer, .forward = linear_cross_entropy_forward};
}

}  // namespace stoker::fused::cpu
