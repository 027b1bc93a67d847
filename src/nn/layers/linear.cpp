#include <cmath>
#include <ostream>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/nn/linear.h>
#include <stoker/runtime/autocast.h>

#include "core/messages/range.h"
#include "kernels/frozen_linear.h"
#include "nn/layers/unfilled_weights.h"
#include "nn/peft/adapter.h"

namespace stoker {
namespace {

bool is_in_use(const std::shared_ptr<detail::Adapter>& adapter) {
  return adapter && !adapter->skipped;
}

at::Tensor through_bottleneck(const detail::LayerAdapters& adapters, const at::Tensor& output) {
  return is_in_use(adapters.bottleneck) ? output + adapters.bottleneck->forward(output) : output;
}

at::TensorOptions matrix_options() {
  return at::TensorOptions().dtype(UnfilledWeightsScope::narrow_dtype());
}

bool is_frozen(const fused::FrozenLayer& layer) {
  return !layer.weight.requires_grad() && !(layer.bias.defined() && layer.bias.requires_grad());
}

/// Returns a narrow weight in the dtype of its product with `input`.
at::Tensor weight_to_meet(const at::Tensor& input, const fused::FrozenLayer& layer) {
  return layer.weight_as(autocast_dtype(input.device().type()).value_or(input.scalar_type()));
}

at::Tensor linear_of_narrow(const at::Tensor& input, const fused::FrozenLayer& layer) {
  return is_frozen(layer) || !c10::GradMode::is_enabled()
             ? fused::frozen_linear(input, layer)
             : fused::linear(input, weight_to_meet(input, layer), layer.bias);
}

/// `clone` calls `reset` on a copy whose parts are still the original's.
void renew_adapters(torch::nn::Module& layer, detail::LayerAdapters& adapters) {
  for (std::shared_ptr<detail::Adapter>* slot : {&adapters.lora, &adapters.bottleneck}) {
    if (const std::shared_ptr<detail::Adapter> old = *slot; old && !layer.named_children().contains(old->part_name())) {
      *slot = layer.register_module(old->part_name(), std::dynamic_pointer_cast<detail::Adapter>(old->clone()));
    }
  }
}

}  // namespace

LinearImpl::LinearImpl(int64_t in_features, int64_t out_features, LinearOptions options)
    : in_features_(Range::at_least(1).check("a linear layer's in_features", in_features)),
      out_features_(Range::at_least(1).check("a linear layer's out_features", out_features)),
      options_(std::move(options)),
      widens_weight_(UnfilledWeightsScope::narrow_dtype().has_value()) {
  Range::at_least(0).check("a linear layer's init_std", options_.init_std.value_or(0));
  LinearImpl::reset();
}

void LinearImpl::reset() {
  UnfilledWeightsScope::count_weight(out_features_, in_features_);
  const double bound = 1 / std::sqrt(static_cast<double>(in_features_));
  const auto drawn = [&](at::IntArrayRef shape) {
    const at::Tensor values = torch::empty(shape, shape.size() == 2 ? matrix_options() : at::TensorOptions());
    if (UnfilledWeightsScope::is_active()) {
      return values.requires_grad_();
    }
    return (options_.init_std ? values.normal_(0, *options_.init_std) : values.uniform_(-bound, bound))
        .requires_grad_();
  };
  if (svd_rank()) {
    svd_down_ = drawn(svd_down_.sizes());
    svd_up_ = drawn(svd_up_.sizes());
  } else if (weight_scale_.defined()) {
    weight = torch::zeros_like(weight);
    weight_scale_ = torch::zeros_like(weight_scale_);
  } else {
    weight = options_.transposed ? drawn({in_features_, out_features_}) : drawn({out_features_, in_features_});
  }
  if (options_.bias) {
    bias = options_.init_std ? torch::zeros({out_features_}).requires_grad_() : drawn({out_features_});
  }
  register_own_parameters();
  renew_adapters(*this, adapters_);
}

void LinearImpl::register_own_parameters() {
  parameters_.clear();
  for (const auto& [name, tensor] :
       {std::pair("weight", weight), std::pair(detail::kSvdDown, svd_down_), std::pair(detail::kSvdUp, svd_up_),
        std::pair("bias", bias), std::pair(detail::kWeightScale, weight_scale_)}) {
    if (tensor.defined()) {
      parameters_.insert(name, tensor);
    }
  }
}

std::optional<int64_t> LinearImpl::svd_rank() const {
  return svd_down_.defined() ? std::optional(svd_down_.size(0)) : std::nullopt;
}

bool LinearImpl::has_narrow_weight() const {
  return weight_scale_.defined() || (widens_weight_ && weight.defined() && weight.element_size() == 2);
}

at::Tensor LinearImpl::without_adapters(const at::Tensor& input, Activation activation) const {
  if (svd_rank()) {
    return fused::linear(fused::linear(input, svd_down_), svd_up_, bias, activation);
  }
  return has_narrow_weight() ? fused::activate(linear_of_narrow(input, {matrix(), weight_scale_, bias}), activation)
                             : fused::linear(input, matrix(), bias, activation);
}

at::Tensor LinearImpl::with_lora(const at::Tensor& input) const {
  const detail::Adapter& lora = *adapters_.lora;
  // The fused sum rounds differently, and a float32 layer's output must not depend on whether it is frozen.
  if (has_narrow_weight() && !lora.drops_inputs()) {
    const fused::FrozenLayer base{matrix(), weight_scale_, bias};
    if ((is_frozen(base) || !c10::GradMode::is_enabled()) && fused::can_fuse_lora(input, base, lora.down, lora.up)) {
      return fused::frozen_linear_with_lora(input, base, lora.down, lora.up, lora.scale_on_host());
    }
  }
  const at::Tensor output = without_adapters(input, Activation::None);
  return output + lora.forward(input);
}

at::Tensor LinearImpl::activated(const at::Tensor& input, Activation activation) {
  if (!is_in_use(adapters_.lora) && !is_in_use(adapters_.bottleneck)) {
    return without_adapters(input, activation);
  }
  const at::Tensor output = is_in_use(adapters_.lora) ? with_lora(input) : without_adapters(input, Activation::None);
  return fused::activate(through_bottleneck(adapters_, output), activation);
}

LossValue LinearImpl::output_loss(const at::Tensor& input, const at::Tensor& labels) {
  if (is_in_use(adapters_.lora) || is_in_use(adapters_.bottleneck)) {
    return cross_entropy(forward(input), labels);
  }
  if (svd_rank()) {
    return fused::linear_cross_entropy(fused::linear(input, svd_down_), svd_up_, labels, {.bias = bias});
  }
  return fused::linear_cross_entropy(
      input, has_narrow_weight() ? weight_to_meet(input, {matrix(), weight_scale_}) : matrix(), labels, {.bias = bias});
}

void LinearImpl::pretty_print(std::ostream& stream) const {
  stream << fmt::format("stoker::Linear(in_features={}, out_features={}, bias={}{})", in_features_, out_features_,
                        options_.bias, svd_rank() ? fmt::format(", svd_rank={}", svd_down_.size(0)) : "");
}

EmbeddingImpl::EmbeddingImpl(int64_t num_embeddings, int64_t embedding_dim, EmbeddingOptions options)
    : num_embeddings_(Range::at_least(1).check("an embedding's num_embeddings", num_embeddings)),
      embedding_dim_(Range::at_least(1).check("an embedding's embedding_dim", embedding_dim)),
      options_(std::move(options)),
      widens_weight_(UnfilledWeightsScope::narrow_dtype().has_value()) {
  Range::at_least(0).check("an embedding's init_std", options_.init_std);
  Range::between(0, static_cast<double>(num_embeddings - 1))
      .check("an embedding's padding_idx", options_.padding_idx.value_or(0));
  EmbeddingImpl::reset();
}

void EmbeddingImpl::reset() {
  UnfilledWeightsScope::count_weight(num_embeddings_, embedding_dim_);
  const at::Tensor values = torch::empty({num_embeddings_, embedding_dim_}, matrix_options());
  if (!UnfilledWeightsScope::is_active()) {
    values.normal_(0, options_.init_std);
  }
  if (options_.padding_idx) {
    values[*options_.padding_idx].zero_();
  }
  parameters_.clear();
  weight = register_parameter("weight", values);
  renew_adapters(*this, adapters_);
}

bool EmbeddingImpl::has_narrow_weight() const {
  return widens_weight_ && weight.element_size() == 2;
}

at::Tensor EmbeddingImpl::forward(const at::Tensor& indices) {
  const int64_t padding_idx = options_.padding_idx.value_or(-1);
  at::Tensor output = at::embedding(weight, indices, padding_idx);
  if (has_narrow_weight()) {
    output = output.to(at::kFloat);
  }
  if (is_in_use(adapters_.lora)) {
    output = output + adapters_.lora->look_up(indices, padding_idx);
  }
  return through_bottleneck(adapters_, output);
}

at::Tensor EmbeddingImpl::project(const at::Tensor& hidden) {
  if (options_.tied_output.empty()) {
    throw ModelError(
        "an embedding is used as an output layer; give that layer a name in EmbeddingOptions::tied_output");
  }
  // GPT-2's logits lie near -100, where another summation order moves them by 2e-4. So the logits of padded rows come
  // from LibTorch's own GEMM, as they do in Python. With that many rows it is about as fast.
  const auto of_wide = [&] { return hidden.dim() > 2 ? at::linear(hidden, weight) : fused::linear(hidden, weight); };
  const at::Tensor scores = has_narrow_weight() ? linear_of_narrow(hidden, {weight}) : of_wide();
  const bool is_adapted = is_in_use(adapters_.lora) && adapters_.lora->part_name() == detail::kLora;
  return is_adapted ? scores + adapters_.lora->project(hidden) : scores;
}

LossValue EmbeddingImpl::output_loss(const at::Tensor& hidden, const at::Tensor& labels) {
  return is_in_use(adapters_.lora) || options_.tied_output.empty()
             ? cross_entropy(project(hidden), labels)
             : fused::linear_cross_entropy(hidden, has_narrow_weight() ? weight_to_meet(hidden, {weight}) : weight,
                                           labels);
}

void EmbeddingImpl::pretty_print(std::ostream& stream) const {
  stream << fmt::format("stoker::Embedding(num_embeddings={}, embedding_dim={})", num_embeddings_, embedding_dim_);
}

}  // namespace stoker
