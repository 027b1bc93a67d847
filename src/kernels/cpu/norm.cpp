#include <array>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/shared_sum.h"

namespace stoker::fused::cpu {
namespace {

class NormRows {
 public:
  NormRows(const NormKernel::Settings& settings, const Tensors& inputs)
      : dense_{contiguous_floats(inputs[0]), contiguous_floats(inputs[1]), contiguous(inputs[2]),
               contiguous(inputs[3])},
        first_{.width = inputs[0].size(-1),
               .input = floats_of(dense_[0]),
               .residual = floats_of(dense_[1]),
               .dropout = settings.dropout.mask,
               .weight = floats_of(dense_[2]),
               .bias = floats_of(dense_[3]),
               .epsilon = static_cast<float>(settings.epsilon),
               .is_rms = settings.is_rms} {}

  int64_t width() const { return first_.width; }
  int64_t count() const { return dense_[0].numel() / width(); }

  simd::NormRow operator[](int64_t index) const {
    simd::NormRow row = first_;
    row.index = index;
    row.input += index * width();
    row.residual += row.residual != nullptr ? index * width() : 0;
    return row;
  }

 private:
  std::array<at::Tensor, 4> dense_;
  simd::NormRow first_;
};

/// Only the input and the residual may be in bfloat16.
bool fit_norm(at::ArrayRef<at::Tensor> inputs) {
  return fit_cpu_kernels_mixed(inputs.slice(0, 2)) && fit_cpu_kernels(inputs.slice(2));
}

at::Tensor norm_forward(const Tensors& inputs, const NormKernel::Settings& settings) {
  const NormRows rows(settings, inputs);
  const at::Tensor output = empty_floats(inputs[0].sizes());
  const simd::OutputRows to{mutable_floats_of(output), rows.width()};
  for_each_row(rows.count(), threads_for(output.numel()),
               [&](int64_t row, int64_t /*part*/) { cpu_kernels().normalize(rows[row], to[row]); });
  const bool stays_narrow = !settings.is_rms && inputs[0].dtype() == at::kBFloat16 &&
                            (!inputs[1].defined() || inputs[1].dtype() == at::kBFloat16);
  return stays_narrow ? output.to(at::kBFloat16) : output;
}

/// It recomputes the sum with the residual, so that the forward pass need not save it.
Tensors norm_backward(const Tensors& saved, const at::Tensor& given, const NormKernel::Settings& settings,
                      const std::vector<bool>& wanted) {
  const NormRows rows(settings, saved);
  const int64_t width = rows.width();
  const at::Tensor gradient = contiguous_floats(given);
  const bool drops = settings.dropout.mask.threshold != 0 && wanted[0];
  const at::Tensor of_sum = empty_floats(gradient.sizes());
  const at::Tensor of_input = drops ? empty_floats(gradient.sizes()) : of_sum;
  const int64_t parts = threads_for(gradient.numel());
  const SharedSum of_weight(parts, {width});
  const SharedSum of_bias(parts, {width});
  const simd::Rows from{floats_of(gradient), width};
  const simd::OutputRows to_sum{mutable_floats_of(of_sum), width};
  const simd::OutputRows to_input{mutable_floats_of(of_input), width};
  for_each_row(rows.count(), parts, [&](int64_t row, int64_t part) {
    cpu_kernels().normalize_backward(rows[row], from[row], {to_sum[row], of_weight.of(part), of_bias.of(part)});
    if (drops) {
      cpu_kernels().drop(settings.dropout.mask, row, to_sum[row], nullptr, width, to_input[row]);
    }
  });
  return {of_input, of_sum, of_weight.total(), of_bias.total()};
}

}  // namespace

NormKernel norm_kernel() {
  return {.accepts = fit_norm, .forward = norm_forward, .backward = norm_backward};
}

}  // namespace stoker::fused::cpu
