#include "kernels/mlp.h"

#include <algorithm>

#include <ATen/ops/linear.h>
#include <c10/core/GradMode.h>
#include <c10/util/SmallVector.h>

#include "kernels/linear.h"
#include "kernels/operation.h"
#include "kernels/plain.h"

namespace stoker::fused {
namespace {

using MlpLayers = c10::ArrayRef<MlpLayer>;

/// Larger layers gain nothing from sharing a node, and would all hold their memory at once in evaluation.
constexpr int64_t kMostHiddenFloats = int64_t{1} << 18;
/// A network with fewer multiplications saves only microseconds, so it keeps LibTorch's very bits.
constexpr int64_t kFewestProducts = int64_t{1} << 14;

class MlpOperation final : public OperationWithPlainForm {
 public:
  MlpOperation(const MlpKernel& kernel, const at::Tensor& input, MlpLayers layers)
      : kernel_(&kernel), differentiates_input_(input.requires_grad()) {
    for (const MlpLayer& layer : layers) {
      activations_.push_back(layer.activation);
    }
  }

  at::Tensor forward(const Tensors& inputs, Tensors* saved) const override {
    return kernel_->forward(inputs, activations_, saved);
  }

  bool backward_reads(size_t position) const override {
    const bool is_bias = position > 0 && position <= 2 * activations_.size() && position % 2 == 0;
    return position == 1 ? differentiates_input_ : !is_bias;
  }

  Tensors backward(const Tensors& saved, const at::Tensor& given, const std::vector<bool>& wanted) const override {
    return kernel_->backward(saved, given, activations_, wanted);
  }

 private:
  at::Tensor plain_form(const Tensors& inputs) const override {
    at::Tensor hidden = inputs[0];
    for (size_t layer = 0; layer < activations_.size(); ++layer) {
      hidden =
          plain::activate(at::linear(hidden, inputs[(2 * layer) + 1], inputs[(2 * layer) + 2]), activations_[layer]);
    }
    return hidden;
  }

  const MlpKernel* kernel_;
  bool differentiates_input_;
  c10::SmallVector<Activation> activations_;
};

Tensors inputs_of(const at::Tensor& input, MlpLayers layers) {
  Tensors inputs;
  inputs.reserve((2 * layers.size()) + 1);
  inputs.push_back(input);
  for (const MlpLayer& layer : layers) {
    inputs.insert(inputs.end(), {layer.weight, layer.bias});
  }
  return inputs;
}

/// Returns null unless each layer fits the one before it.
const MlpKernel* find_mlp_kernel(const Tensors& inputs) {
  const MlpKernel* kernel = find_kernel(&DeviceKernels::mlp, inputs);
  if (kernel == nullptr || inputs[0].dim() == 0) {
    return nullptr;
  }
  int64_t width = inputs[0].size(-1);
  for (size_t i = 1; i < inputs.size(); i += 2) {
    const at::Tensor& weight = inputs[i];
    const at::Tensor& bias = inputs[i + 1];
    if (!weight.defined() || weight.dim() != 2 || weight.size(1) != width ||
        (bias.defined() && !bias.sizes().equals({weight.size(0)}))) {
      return nullptr;
    }
    width = weight.size(0);
  }
  return kernel;
}

/// Returns how many of the first layers can be one operation.
size_t count_fusable(const MlpKernel& kernel, const at::Tensor& input, MlpLayers layers) {
  if (input.dim() > 2 && !input.is_contiguous()) {  // LibTorch would save a copy.
    return 0;
  }
  const int64_t rows = input.numel() / input.size(-1);
  size_t count = 0;
  for (int64_t hidden = 0; count < layers.size() && hidden <= kMostHiddenFloats; ++count) {
    const auto& [weight, bias, activation] = layers[count];
    const bool is_frozen = c10::GradMode::is_enabled() && !weight.requires_grad();  // LibTorch then saves less.
    if (is_frozen || !weight.is_contiguous() || (bias.defined() && !bias.is_contiguous()) ||
        !kernel.outruns_libtorch(rows, weight.size(1), weight.size(0))) {
      break;
    }
    hidden += rows * weight.size(0);
  }
  return count;
}

int64_t count_products(const at::Tensor& input, MlpLayers layers) {
  int64_t weights = 0;
  for (const MlpLayer& layer : layers) {
    weights += layer.weight.numel();
  }
  return input.numel() / input.size(-1) * weights;
}

at::Tensor run_alone(const at::Tensor& input, const MlpLayer& layer) {
  return is_differentiated_by_output(layer.activation) && suits_stock_linear(input, layer.weight, 1, layer.bias)
             ? stock_linear(input, layer.weight, layer.bias, layer.activation)
             : plain::activate(at::linear(input, layer.weight, layer.bias), layer.activation);
}

}  // namespace

std::optional<at::Tensor> mlp_on_kernels(const at::Tensor& input, MlpLayers layers) {
  const Tensors inputs = inputs_of(input, layers);
  const MlpKernel* kernel = find_mlp_kernel(inputs);
  if (kernel == nullptr || count_products(input, layers) < kFewestProducts) {
    return std::nullopt;
  }
  at::Tensor hidden = input;
  for (MlpLayers rest = layers; !rest.empty();) {
    const MlpLayers together = rest.slice(0, count_fusable(*kernel, hidden, rest));
    hidden = together.empty() ? run_alone(hidden, rest.front())
                              : run_operation(std::make_shared<MlpOperation>(*kernel, hidden, together),
                                              inputs_of(hidden, together));
    rest = rest.slice(std::max<size_t>(together.size(), 1));
  }
  return hidden;
}

std::optional<at::Tensor> mlp_layer_on_kernels(const at::Tensor& input, const MlpLayer& layer) {
  const Tensors inputs = inputs_of(input, layer);
  const MlpKernel* kernel = find_mlp_kernel(inputs);
  if (kernel == nullptr || count_fusable(*kernel, input, layer) == 0) {
    return std::nullopt;
  }
  return run_operation(std::make_shared<MlpOperation>(*kernel, input, layer), inputs);
}

}  // namespace stoker::fused
