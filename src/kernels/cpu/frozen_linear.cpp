#include <algorithm>
#include <utility>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/parallel.h"

namespace stoker::fused::cpu {
namespace {

/// Gives `use` the weight as float32. A narrower one comes a few rows at a time, which stay in the cache.
void for_each_weight_block(const FrozenLayer& layer, c10::function_ref<void(Span rows, simd::Matrix block)> use) {
  const at::Tensor& weight = layer.weight;
  if (weight.scalar_type() == at::kFloat && !layer.scales.defined()) {
    use({0, weight.size(0)}, GemmOperand(weight).matrix());
    return;
  }
  constexpr int64_t kFloatsAtOnce = int64_t{1} << 20;
  const int64_t height = std::clamp<int64_t>(kFloatsAtOnce / weight.size(1), 1, weight.size(0));
  const at::Tensor room = empty_floats({height, weight.size(1)});
  for (int64_t first = 0; first < weight.size(0); first += height) {
    const Span rows{first, std::min(first + height, weight.size(0))};
    const at::Tensor block = room.slice(0, 0, rows.size()).copy_(weight.slice(0, rows.begin, rows.end));
    if (layer.scales.defined()) {
      block.mul_(layer.scales.slice(0, rows.begin, rows.end).unsqueeze(1));
    }
    use(rows, {floats_of(block), weight.size(1), 1});
  }
}

at::Tensor low_rank_product(int64_t rows, int64_t columns, int64_t depth, simd::Matrix left, simd::Matrix right) {
  at::Tensor product = empty_floats({rows, columns});
  gemm({rows, columns, depth, left, right, {mutable_floats_of(product), columns}});
  return product;
}

FrozenLinearKernel::Output frozen_linear_forward(const Tensors& inputs, const FrozenLayer& layer, double lora_scale) {
  const GemmOperand input(inputs[0]);
  const at::Tensor bias = contiguous(layer.bias);
  at::DimVector shape(inputs[0].sizes());
  const int64_t outputs = shape.back() = layer.weight.size(0);
  at::Tensor output = empty_floats(shape);
  float* result = mutable_floats_of(output);
  for_each_weight_block(layer, [&](Span own, simd::Matrix block) {
    gemm({input.rows(),
          own.size(),
          input.columns(),
          input.matrix(),
          block.transposed(),
          {result + own.begin, outputs},
          bias.defined() ? floats_of(bias) + own.begin : nullptr});
  });
  at::Tensor narrow;
  if (inputs[1].defined()) {
    const GemmOperand down(inputs[1]);
    const GemmOperand up(inputs[2]);
    const int64_t rank = down.rows();
    narrow = low_rank_product(input.rows(), rank, input.columns(), input.matrix(), down.matrix().transposed());
    narrow.mul_(lora_scale);
    gemm({input.rows(),
          outputs,
          rank,
          {floats_of(narrow), rank, 1},
          up.matrix().transposed(),
          {result, outputs},
          nullptr,
          /*accumulates=*/true});
  }
  return {.value = std::move(output), .narrow = std::move(narrow)};
}

Tensors frozen_linear_backward(const Tensors& saved, const at::Tensor& given, const FrozenLayer& layer,
                               double lora_scale, const std::vector<bool>& wanted) {
  const GemmOperand gradient(given);
  const int64_t rows = gradient.rows();
  const int64_t inputs = layer.weight.size(1);
  Tensors found = {wanted[0] ? empty_floats({rows, inputs}) : at::Tensor(), {}, {}};
  const simd::OutputRows of_input{mutable_floats_of(found[0]), inputs};
  if (wanted[0]) {
    for_each_weight_block(layer, [&](Span own, simd::Matrix block) {
      gemm({rows, inputs, own.size(), gradient.matrix().from(0, own.begin), block, of_input, nullptr, own.begin > 0});
    });
  }
  if (!saved[1].defined()) {
    return found;
  }
  const int64_t rank = saved[1].size(0);
  const at::Tensor of_narrow =
      low_rank_product(rows, rank, gradient.columns(), gradient.matrix(), GemmOperand(saved[2]).matrix())
          .mul_(lora_scale);
  const simd::Matrix slopes{floats_of(of_narrow), rank, 1};
  if (wanted[0]) {
    gemm({rows, inputs, rank, slopes, GemmOperand(saved[1]).matrix(), of_input, nullptr, /*accumulates=*/true});
  }
  // NOLINTNEXTLINE(readability-suspicious-call-argument): this product sums over the rows.
  found[1] = low_rank_product(rank, inputs, rows, slopes.transposed(), GemmOperand(saved[0]).matrix());
  found[2] =
      low_rank_product(gradient.columns(), rank, rows, gradient.matrix().transposed(), {floats_of(saved[3]), rank, 1});
  return found;
}

}  // namespace

FrozenLinearKernel frozen_linear_kernel() {
  return {.accepts = fit_cpu_gemm, .forward = frozen_linear_forward, .backward = frozen_linear_backward};
}

}  // namespace stoker::fused::cpu
