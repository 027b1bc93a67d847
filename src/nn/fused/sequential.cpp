#include <typeinfo>

#include <torch/nn/modules/activation.h>
#include <torch/nn/modules/container/sequential.h>
#include <torch/nn/modules/linear.h>

#include <stoker/nn/fused.h>
#include <stoker/nn/module_model.h>

#include "nn/fused/product.h"
#include "nn/fused/substitution.h"

namespace stoker::detail {
namespace {

namespace nn = torch::nn;

/// Not a subclass, which may do something else.
template <class Stock>
Stock* as_stock(nn::Module& module) {
  return typeid(module) == typeid(Stock) ? module.as<Stock>() : nullptr;
}

Activation stock_activation(nn::Module& module) {
  if (const auto* gelu = as_stock<nn::GELUImpl>(module)) {
    const std::string& form = gelu->options.approximate();
    const Activation exact = form == "none" ? Activation::Gelu : Activation::None;
    return form == "tanh" ? Activation::GeluTanh : exact;
  }
  if (as_stock<nn::SiLUImpl>(module) != nullptr) {
    return Activation::Silu;
  }
  return as_stock<nn::ReLUImpl>(module) != nullptr ? Activation::Relu : Activation::None;
}

bool takes_on_kernels(const nn::LinearImpl* linear, const at::Tensor& input) {
  return linear != nullptr && input.defined() && input.dim() > 0 && input.size(-1) == linear->weight.size(-1) &&
         fused::fit_product_kernels({input, linear->weight, linear->bias});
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
    if (const auto* linear = as_stock<nn::LinearImpl>(*layer.ptr()); takes_on_kernels(linear, hidden)) {
      const Activation activation = next != layers->end() ? stock_activation(*next->ptr()) : Activation::None;
      hidden = fused::linear(hidden, linear->weight, linear->bias, activation);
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
