#include <typeinfo>

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>

#include <stoker/nn/module_model.h>

#include "kernels/batch_norm.h"
#include "kernels/linear.h"
#include "kernels/substitution.h"

namespace stoker::detail {
namespace {

namespace nn = torch::nn;

/// Matches only the exact class, because a subclass may behave differently.
template <class Stock>
Stock* as_stock(nn::Module& module) {
  return typeid(module) == typeid(Stock) ? module.as<Stock>() : nullptr;
}

/// Returns the activation that the module is, if a kernel can apply it and differentiate it from its output.
Activation fusable_activation(nn::Module& module) {
  if (as_stock<nn::ReLUImpl>(module) != nullptr) {
    return Activation::Relu;
  }
  return as_stock<nn::TanhImpl>(module) != nullptr ? Activation::Tanh : Activation::None;
}

/// Does what the layer's own `forward` does, and then a ReLU.
std::optional<at::Tensor> normalize_and_rectify(nn::BatchNorm2dImpl& norm, const at::Tensor& input) {
  const std::optional<double> momentum = norm.options.momentum();
  if (!momentum || !norm.options.track_running_stats() || input.dim() != 4) {
    return std::nullopt;
  }
  std::optional<at::Tensor> output = fused::batch_norm_on_kernels({.input = input,
                                                                   .weight = norm.weight,
                                                                   .bias = norm.bias,
                                                                   .running_mean = norm.running_mean,
                                                                   .running_variance = norm.running_var,
                                                                   .uses_batch_statistics = norm.is_training(),
                                                                   .momentum = *momentum,
                                                                   .epsilon = norm.options.eps(),
                                                                   .has_relu = true});
  if (output && norm.is_training() && norm.num_batches_tracked.defined()) {
    norm.num_batches_tracked += 1;
  }
  return output;
}

/// Runs the layer and the activation as one operation. Returns nothing where no kernel does that.
std::optional<at::Tensor> run_together(nn::Module& layer, Activation activation, const at::Tensor& input) {
  if (const auto* linear = as_stock<nn::LinearImpl>(layer);
      linear != nullptr && fused::suits_stock_linear(input, linear->weight, 1, linear->bias)) {
    return fused::stock_linear(input, linear->weight, linear->bias, activation);
  }
  auto* norm = as_stock<nn::BatchNorm2dImpl>(layer);
  return norm != nullptr && activation == Activation::Relu ? normalize_and_rectify(*norm, input) : std::nullopt;
}

}  // namespace

at::Tensor run_fused_sequential(nn::Module& module, const at::Tensor& inputs) {
  auto* layers = as_stock<nn::SequentialImpl>(module);
  if (layers == nullptr || layers->is_empty() || !fused::SubstitutionScope::is_active()) {
    return {};
  }
  at::Tensor hidden = inputs;
  for (auto next = layers->begin(); next != layers->end();) {
    nn::AnyModule& layer = *next++;
    const Activation activation = next != layers->end() ? fusable_activation(*next->ptr()) : Activation::None;
    if (std::optional<at::Tensor> output = run_together(*layer.ptr(), activation, hidden)) {
      hidden = *std::move(output);
      next += activation != Activation::None ? 1 : 0;
      continue;
    }
    nn::AnyValue value = layer.any_forward(hidden);
    while (value.try_get<at::Tensor>() == nullptr && next != layers->end()) {
      value = (next++)->any_forward(std::move(value));
    }
    hidden = value.get<at::Tensor>();
  }
  return hidden;
}

}  // namespace stoker::detail
