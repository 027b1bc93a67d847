#include <algorithm>
#include <utility>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/gemm.h"

namespace stoker::fused::cpu {
namespace {

/// The bounds are from benchmarks/substitution.cpp.
bool linear_outruns_libtorch(int64_t rows, int64_t inputs, int64_t outputs) {
  const bool repays_its_node = rows * inputs * outputs >= 32768;
  const bool fills_vectors = inputs >= 2 && outputs >= 8 && (rows <= 256 || inputs >= 64 || outputs >= 64);
  const bool repays_packing = rows >= 16 || (rows >= 4 && inputs >= 128);
  return repays_its_node && fills_vectors && repays_packing;
}

LinearKernel::Output linear_forward(const Tensors& inputs, Activation activation, bool keeps_slopes) {
  const GemmOperand input(inputs[0]);
  const GemmOperand weight(inputs[1]);
  const at::Tensor bias = contiguous(inputs[2]);
  at::DimVector shape(inputs[0].sizes());
  shape.back() = weight.rows();
  at::Tensor output = empty_floats(shape);
  at::Tensor slopes = keeps_slopes ? empty_floats(shape) : at::Tensor();
  gemm({.rows = input.rows(),
        .columns = weight.rows(),
        .depth = input.columns(),
        .left = input.matrix(),
        .right = weight.matrix().transposed(),
        .result = {mutable_floats_of(output), weight.rows()},
        .bias = floats_of(bias),
        .activation = activation,
        .slopes = {mutable_floats_of(slopes), weight.rows()}});
  return {.value = std::move(output), .slopes = std::move(slopes)};
}

/// Returns the gradient before the activation, and also its sum over the rows if `sums_rows`.
std::pair<at::Tensor, at::Tensor> before_activation(const at::Tensor& given, const LinearKernel::Saved& saved,
                                                    bool sums_rows) {
  const at::Tensor& kept = saved.activated;
  if (!kept.defined() && !sums_rows) {
    return {given, {}};
  }
  const at::Tensor gradient = given.contiguous();
  const at::Tensor inner = kept.defined() ? empty_floats(gradient.sizes()) : gradient;
  const int64_t width = gradient.size(-1);
  const at::Tensor sums = empty_floats({width});
  std::fill_n(mutable_floats_of(sums), width, 0.0F);
  through_activation({.rows = gradient.numel() / width,
                      .columns = width,
                      .given = floats_of(gradient),
                      .activation = saved.has_slopes ? Activation::None : saved.activation,
                      .kept = floats_of(kept),
                      .result = kept.defined() ? mutable_floats_of(inner) : nullptr,
                      .sums = sums_rows ? mutable_floats_of(sums) : nullptr});
  return {inner, sums};
}

at::Tensor input_gradient(const GemmOperand& weight, const GemmOperand& gradient, at::IntArrayRef input_shape) {
  at::Tensor result = empty_floats(input_shape);
  gemm({.rows = gradient.rows(),
        .columns = weight.columns(),
        .depth = weight.rows(),
        .left = gradient.matrix(),
        .right = weight.matrix(),
        .result = {mutable_floats_of(result), weight.columns()}});
  return result;
}

at::Tensor weight_gradient(const GemmOperand& input, const GemmOperand& gradient, bool is_transposed) {
  const GemmOperand& left = is_transposed ? input : gradient;
  const GemmOperand& right = is_transposed ? gradient : input;
  const at::Tensor result = empty_floats({left.columns(), right.columns()});
  gemm({.rows = left.columns(),
        .columns = right.columns(),
        .depth = left.rows(),
        .left = left.matrix().transposed(),
        .right = right.matrix(),
        .result = {mutable_floats_of(result), right.columns()}});
  return is_transposed ? result.t() : result;
}

Tensors linear_backward(const LinearKernel::Saved& saved, const at::Tensor& given, const std::vector<bool>& wanted) {
  const auto [inner, of_bias] = before_activation(given, saved, wanted[2]);
  const GemmOperand gradient(inner);
  return {wanted[0] ? input_gradient(GemmOperand(saved.weight), gradient, saved.input_shape) : at::Tensor(),
          wanted[1] ? weight_gradient(GemmOperand(saved.input), gradient, saved.is_weight_transposed) : at::Tensor(),
          of_bias};
}

}  // namespace

LinearKernel linear_kernel() {
  return {.accepts = fit_cpu_gemm,
          .outruns_libtorch = linear_outruns_libtorch,
          .forward = linear_forward,
          .backward = linear_backward};
}

}  // namespace stoker::fused::cpu
