#include <span>
#include <typeinfo>

#include <c10/util/SmallVector.h>
#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>

#include <stoker/nn/module_model.h>

#include "kernels/activation.h"
#include "kernels/batch_norm.h"
#include "kernels/convolution.h"
#include "kernels/mlp.h"
#include "kernels/substitution.h"

namespace stoker::detail {
namespace {

namespace nn = torch::nn;

using Modules = std::span<nn::AnyModule>;

/// Holds the output of the first `count` modules.
struct FusedModules {
  std::optional<at::Tensor> output{};
  size_t count = 0;
};

/// Matches only the exact class, because a subclass may behave differently.
template <class Stock>
Stock* as_stock(nn::Module& module) {
  return typeid(module) == typeid(Stock) ? module.as<Stock>() : nullptr;
}

template <class Stock>
Stock* stock_at(Modules modules, size_t position) {
  return position < modules.size() ? as_stock<Stock>(*modules[position].ptr()) : nullptr;
}

Activation activation_at(Modules modules, size_t position) {
  if (stock_at<nn::ReLUImpl>(modules, position) != nullptr) {
    return Activation::Relu;
  }
  if (stock_at<nn::TanhImpl>(modules, position) != nullptr) {
    return Activation::Tanh;
  }
  if (const auto* gelu = stock_at<nn::GELUImpl>(modules, position)) {
    return fused::gelu_named(gelu->options.approximate());
  }
  return stock_at<nn::SiLUImpl>(modules, position) != nullptr ? Activation::Silu : Activation::None;
}

FusedModules fuse_linear_layers(Modules modules, const at::Tensor& input) {
  c10::SmallVector<fused::MlpLayer, 8> layers;
  size_t count = 0;
  while (const auto* linear = stock_at<nn::LinearImpl>(modules, count)) {
    layers.push_back({linear->weight, linear->bias, activation_at(modules, count + 1)});
    count += layers.back().activation != Activation::None ? 2 : 1;
  }
  return count > 0 ? FusedModules{fused::mlp_on_kernels(input, layers), count} : FusedModules();
}

/// Describes what the layer's own `forward` does, and the ReLU after it if there is one.
std::optional<fused::BatchNormCall> batch_norm_at(Modules modules, size_t position, const at::Tensor& input) {
  const auto* norm = stock_at<nn::BatchNorm2dImpl>(modules, position);
  const std::optional<double> momentum = norm != nullptr ? norm->options.momentum() : std::nullopt;
  if (!momentum || !norm->options.track_running_stats() || input.dim() != 4) {
    return std::nullopt;
  }
  return fused::BatchNormCall{.input = input,
                              .weight = norm->weight,
                              .bias = norm->bias,
                              .running_mean = norm->running_mean,
                              .running_variance = norm->running_var,
                              .uses_batch_statistics = norm->is_training(),
                              .momentum = *momentum,
                              .epsilon = norm->options.eps(),
                              .has_relu = activation_at(modules, position + 1) == Activation::Relu};
}

FusedModules fuse_batch_norm(Modules modules, const at::Tensor& input) {
  const std::optional<fused::BatchNormCall> call = batch_norm_at(modules, 0, input);
  if (!call || !call->has_relu) {
    return {};
  }
  FusedModules done{fused::batch_norm_on_kernels(*call), 2};
  if (at::Tensor& batches = stock_at<nn::BatchNorm2dImpl>(modules, 0)->num_batches_tracked;
      done.output && call->uses_batch_statistics && batches.defined()) {
    batches += 1;
  }
  return done;
}

FusedModules fold_batch_norm(Modules modules, const at::Tensor& input) {
  const auto* layer = stock_at<nn::Conv2dImpl>(modules, 0);
  const std::optional<fused::BatchNormCall> norm = layer != nullptr ? batch_norm_at(modules, 1, input) : std::nullopt;
  if (!norm || !std::holds_alternative<torch::enumtype::kZeros>(layer->options.padding_mode())) {
    return {};
  }
  const auto* padding = std::get_if<torch::ExpandingArray<2>>(&layer->options.padding());
  const fused::ConvolutionCall call{.input = input,
                                    .weight = layer->weight,
                                    .bias = layer->bias,
                                    .stride = layer->options.stride(),
                                    .padding = padding != nullptr ? at::IntArrayRef(**padding) : at::IntArrayRef(),
                                    .dilation = layer->options.dilation(),
                                    .groups = layer->options.groups()};
  return {fused::folded_convolution_on_kernels(call, *norm), norm->has_relu ? 3U : 2U};
}

FusedModules run_first(Modules modules, const at::Tensor& input) {
  for (const auto fuse : {fuse_linear_layers, fuse_batch_norm, fold_batch_norm}) {
    if (FusedModules done = fuse(modules, input); done.output) {
      return done;
    }
  }
  nn::AnyValue value = modules.front().any_forward(input);
  size_t count = 1;
  while (value.try_get<at::Tensor>() == nullptr && count < modules.size()) {
    value = modules[count++].any_forward(std::move(value));
  }
  return {value.get<at::Tensor>(), count};
}

}  // namespace

at::Tensor run_fused_sequential(nn::Module& module, const at::Tensor& inputs) {
  auto* sequential = as_stock<nn::SequentialImpl>(module);
  if (sequential == nullptr || sequential->is_empty() || !fused::SubstitutionScope::is_active()) {
    return {};
  }
  at::Tensor hidden = inputs;
  for (Modules rest(sequential->begin(), sequential->end()); !rest.empty();) {
    const FusedModules done = run_first(rest, hidden);
    hidden = done.output.value_or(at::Tensor());
    rest = rest.subspan(done.count);
  }
  return hidden;
}

}  // namespace stoker::detail
