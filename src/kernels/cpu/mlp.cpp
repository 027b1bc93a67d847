#include <algorithm>

#include <c10/util/SmallVector.h>

#include "kernels/cpu/device_kernels.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/cpu/gemm.h"
#include "kernels/linear.h"

namespace stoker::fused::cpu {
namespace {

/// The bounds are from benchmarks/substitution.cpp.
bool mlp_outruns_libtorch(int64_t rows, int64_t inputs, int64_t outputs) {
  const int64_t products = std::max<int64_t>(rows, 16) * inputs * std::max<int64_t>(outputs, 16);
  const bool is_mostly_overhead = products <= int64_t{1} << 18 && rows * inputs * outputs >= 64;
  // A GEMM in bfloat16 is twice as fast. But a smaller layer does not repay its casts, nor the code that oneDNN
  // generates for each new number of rows.
  const bool gains_from_bfloat16 =
      product_dtype() == at::kBFloat16 && products > int64_t{1} << 23 && inputs * outputs > int64_t{1} << 14;
  return is_mostly_overhead ||
         (!gains_from_bfloat16 && device_kernels().linear.outruns_libtorch(rows, inputs, outputs));
}

/// Says where each layer's values are in the buffer that the forward pass leaves to the backward pass.
class HiddenLayout {
 public:
  struct Layer {
    int64_t inputs;
    int64_t outputs;
    /// The last layer's values are the output instead.
    int64_t values;
    std::optional<int64_t> slopes;
  };

  /// The first weight may be undefined, so each layer's width is read from the tensor after it.
  HiddenLayout(const Tensors& inputs, MlpKernel::Activations activations, int64_t last_width, bool keeps_slopes)
      : rows_(inputs[0].numel() / inputs[0].size(-1)) {
    for (int64_t width = inputs[0].size(-1); const Activation activation : activations) {
      const bool is_last = layers_.size() + 1 == activations.size();
      const int64_t outputs = is_last ? last_width : inputs[(2 * layers_.size()) + 3].size(1);
      const auto take = [&] { return std::exchange(size_, size_ + (rows_ * outputs)); };
      layers_.push_back(
          {.inputs = std::exchange(width, outputs),
           .outputs = outputs,
           .values = is_last ? 0 : take(),
           .slopes = keeps_slopes && !is_differentiated_by_output(activation) ? std::optional(take()) : std::nullopt});
    }
  }

  int64_t rows() const { return rows_; }
  int64_t size() const { return size_; }
  c10::ArrayRef<Layer> layers() const { return layers_; }

 private:
  int64_t rows_;
  int64_t size_ = 0;
  c10::SmallVector<Layer, 8> layers_;
};

at::Tensor mlp_forward(const Tensors& inputs, MlpKernel::Activations activations, Tensors* saved) {
  at::DimVector shape(inputs[0].sizes());
  shape.back() = inputs[inputs.size() - 2].size(0);
  const HiddenLayout layout(inputs, activations, shape.back(), saved != nullptr);
  const GemmOperand input(widened(inputs[0]));
  const at::Tensor buffer = layout.size() > 0 ? empty_floats({layout.size()}) : at::Tensor();
  const at::Tensor result = empty_floats(shape);
  float* hidden = mutable_floats_of(buffer);
  simd::Matrix rows = input.matrix();
  for (size_t i = 0; i < activations.size(); ++i) {
    const HiddenLayout::Layer& layer = layout.layers()[i];
    float* values = i + 1 < activations.size() ? hidden + layer.values : mutable_floats_of(result);
    gemm({.rows = layout.rows(),
          .columns = layer.outputs,
          .depth = layer.inputs,
          .left = rows,
          .right = {floats_of(inputs[(2 * i) + 1]), 1, layer.inputs},
          .result = {values, layer.outputs},
          .bias = floats_of(inputs[(2 * i) + 2]),
          .activation = activations[i],
          .slopes = {layer.slopes ? hidden + *layer.slopes : nullptr, layer.outputs}});
    rows = {values, layer.outputs, 1};
  }
  at::Tensor output = in_dtype(result, product_dtype());
  if (saved != nullptr) {
    const bool reads_output = activations.back() != Activation::None && !layout.layers().back().slopes;
    saved->insert(saved->end(), {buffer, reads_output ? output : at::Tensor()});
  }
  return output;
}

/// Makes the wanted gradients of the weights and the biases, in one block of memory. Those of the biases are zero.
Tensors empty_gradients(const HiddenLayout& layout, const std::vector<bool>& wanted) {
  const auto aligned = [](int64_t size) { return (size + simd::kMostLanes - 1) / simd::kMostLanes * simd::kMostLanes; };
  int64_t size = 0;
  for (const HiddenLayout::Layer& layer : layout.layers()) {
    size += aligned(layer.outputs * layer.inputs) + aligned(layer.outputs);
  }
  const at::Tensor block = empty_floats({size});
  Tensors gradients(wanted.size());
  size_t next = 1;
  for (int64_t offset = 0; const HiddenLayout::Layer& layer : layout.layers()) {
    const auto place = [&](at::IntArrayRef shape, int64_t count) {
      gradients[next] = wanted[next] ? cpu_tensor_within(block, offset, shape) : at::Tensor();
      offset += aligned(count);
      ++next;
    };
    place({layer.outputs, layer.inputs}, layer.outputs * layer.inputs);
    std::fill_n(mutable_floats_of(block) + offset, layer.outputs, 0.0F);
    place({layer.outputs}, layer.outputs);
  }
  return gradients;
}

Tensors mlp_backward(const Tensors& saved, const at::Tensor& given, MlpKernel::Activations activations,
                     const std::vector<bool>& wanted) {
  const HiddenLayout layout(saved, activations, given.size(-1), /*keeps_slopes=*/true);
  const int64_t rows = layout.rows();
  const GemmOperand input(widened(saved[0]));
  const float* hidden = floats_of(saved[wanted.size()]);
  const at::Tensor output = widened(saved.back());
  const at::Tensor of_output = contiguous_floats(given);
  Tensors gradients = empty_gradients(layout, wanted);
  gradients[0] = wanted[0] ? empty_floats(saved[0].sizes()) : at::Tensor();

  // The layers take turns at the two halves of this, each reading the gradient that the one above it wrote.
  const int64_t half = rows * std::ranges::max(layout.layers(), {}, &HiddenLayout::Layer::outputs).outputs;
  const at::Tensor room = empty_floats({std::min<int64_t>(std::ssize(activations), 2) * half});
  const auto room_of = [&](size_t layer) { return mutable_floats_of(room) + (layer % 2 == 0 ? 0 : half); };
  const float* gradient = floats_of(of_output);
  for (size_t i = activations.size(); i-- > 0;) {
    const HiddenLayout::Layer& layer = layout.layers()[i];
    const float* values = i + 1 < activations.size() ? hidden + layer.values : floats_of(output);
    const bool is_activated = activations[i] != Activation::None;
    const float* kept = layer.slopes ? hidden + *layer.slopes : values;
    through_activation({.rows = rows,
                        .columns = layer.outputs,
                        .given = gradient,
                        .activation = activations[i],
                        .kept = is_activated ? kept : nullptr,
                        .result = room_of(i),
                        .sums = mutable_floats_of(gradients[(2 * i) + 2])});
    const simd::Matrix inner{is_activated ? room_of(i) : gradient, layer.outputs, 1};
    if (float* of_weight = mutable_floats_of(gradients[(2 * i) + 1])) {
      const simd::Matrix below =
          i > 0 ? simd::Matrix{hidden + layout.layers()[i - 1].values, layer.inputs, 1} : input.matrix();
      gemm({layer.outputs, layer.inputs, rows, inner.transposed(), below, {of_weight, layer.inputs}});
    }
    if (float* of_below = i > 0 ? room_of(i - 1) : mutable_floats_of(gradients[0])) {
      gemm({rows,
            layer.inputs,
            layer.outputs,
            inner,
            {floats_of(saved[(2 * i) + 1]), layer.inputs, 1},
            {of_below, layer.inputs}});
      gradient = of_below;
    }
  }
  return gradients;
}

}  // namespace

MlpKernel mlp_kernel() {
  return {.accepts = fit_cpu_layer,
          .outruns_libtorch = mlp_outruns_libtorch,
          .forward = mlp_forward,
          .backward = mlp_backward};
}

}  // namespace stoker::fused::cpu
