#include "nn/layers/layer.h"

#include <algorithm>
#include <limits>
#include <map>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/nn/module_model.h>

#include "core/messages/suggest.h"
#include "core/messages/text.h"
#include "core/tensors/ties.h"
#include "nn/walk.h"

namespace stoker::detail {

std::shared_ptr<Model> model_view(const torch::nn::Module& module) {
  // A module's children are shared and never const, so LibTorch's own const promises no more than this.
  return make_module_model({std::shared_ptr<void>(), const_cast<torch::nn::Module*>(&module)}, {});
}

std::vector<Layer> Layer::all_of(const torch::nn::Module& root) {
  const std::shared_ptr<Model> model = model_view(root);
  std::vector<Layer> layers;
  std::map<const torch::nn::Module*, size_t> seen;
  walk(unwrap_model(*model), "", [&](const std::string& name, torch::nn::Module& part) {
    Layer layer;
    layer.linear_ = part.as<LinearImpl>();
    layer.embedding_ = part.as<EmbeddingImpl>();
    if (layer.linear_ != nullptr || layer.embedding_ != nullptr) {
      const auto [place, is_new] = seen.emplace(&part, layers.size());
      (is_new ? layers.emplace_back(layer) : layers[place->second]).names_.push_back(name);
    }
  });

  const TensorDict tensors = all_model_tensors(*model);
  const std::vector<size_t> first = first_of_each_tie(tensors.tensors());
  std::map<std::string, size_t> uses;
  for (size_t i = 0; const auto& [name, tensor] : tensors) {
    uses[name] = static_cast<size_t>(std::ranges::count(first, first[i++]));
  }
  for (Layer& layer : layers) {
    layer.is_tied_ = uses[child_name(layer.name(), "weight")] > layer.names_.size();
  }
  return layers;
}

std::vector<std::string> names_of(const std::vector<Layer>& layers) {
  std::vector<std::string> names(layers.size());
  std::ranges::transform(layers, names.begin(), &Layer::name);
  return names;
}

const Layer& layer_named(const std::vector<Layer>& layers, const std::string& name) {
  for (const Layer& layer : layers) {
    if (std::ranges::count(layer.names(), name) > 0) {
      return layer;
    }
  }
  throw ModelError(unknown_name_message("stoker::Linear or stoker::Embedding", name, names_of(layers)));
}

Layer::Parts Layer::parts() const {
  if (linear_ == nullptr) {
    return {.weight = embedding_->weight, .adapters = embedding_->adapters_};
  }
  return {.weight = linear_->weight,
          .weight_scale = linear_->weight_scale_,
          .svd_down = linear_->svd_down_,
          .svd_up = linear_->svd_up_,
          .svd_energy = linear_->svd_energy_,
          .adapters = linear_->adapters_};
}

void Layer::set_parts(const Parts& parts) const {
  torch::nn::Module* module = linear_;
  if (module == nullptr) {
    module = embedding_;
  }
  for (const std::shared_ptr<Adapter>& adapter : adapters()) {
    module->unregister_module(adapter->part_name());
  }
  if (linear_ != nullptr) {
    linear_->weight = parts.weight;
    linear_->weight_scale_ = parts.weight_scale;
    linear_->svd_down_ = parts.svd_down;
    linear_->svd_up_ = parts.svd_up;
    linear_->svd_energy_ = parts.svd_energy;
    linear_->adapters_ = parts.adapters;
    linear_->register_own_parameters();
  } else {
    embedding_->adapters_ = parts.adapters;  // Its weight is only ever changed in place.
  }
  for (const std::shared_ptr<Adapter>& adapter : adapters()) {
    module->register_module(adapter->part_name(), adapter)->train(module->is_training());
  }
}

std::vector<std::shared_ptr<Adapter>> Layer::adapters() const {
  const LayerAdapters slots = parts().adapters;
  std::vector<std::shared_ptr<Adapter>> present = {slots.lora, slots.bottleneck};
  std::erase(present, nullptr);
  return present;
}

std::shared_ptr<Adapter> Layer::adapter_like(const AdapterSpec& spec) const {
  return spec.is_lora() ? parts().adapters.lora : parts().adapters.bottleneck;
}

at::Tensor Layer::stored() const {
  return svd_rank() ? parts().svd_up : parts().weight;
}

at::TensorOptions Layer::working_options() const {
  return is_narrow() ? stored().options().dtype(at::kFloat) : stored().options();
}

at::Tensor Layer::matrix() const {
  const Parts now = parts();
  if (svd_rank()) {
    return at::matmul(widened(now.svd_up), widened(now.svd_down));
  }
  const at::Tensor values = widened(is_transposed() ? now.weight.t() : now.weight);
  return is_quantized() ? values * widened(now.weight_scale).unsqueeze(1) : values;
}

at::Tensor Layer::as_weight(const at::Tensor& matrix) const {
  return (is_transposed() ? matrix.t() : matrix).to(working_options()).contiguous();
}

at::Tensor Layer::as_parameter(const at::Tensor& values) const {
  return torch::empty(values.sizes(), working_options()).copy_(values).requires_grad_(stored().requires_grad());
}

void Layer::set_matrix(const at::Tensor& matrix) const {
  if (svd_rank() || (linear_ != nullptr && is_narrow())) {
    set_parts(
        {.weight = as_parameter(as_weight(matrix)), .svd_energy = parts().svd_energy, .adapters = parts().adapters});
  } else if (is_narrow()) {
    parts().weight.set_data(as_weight(matrix));  // Rounding to 16 bits would lose a small change.
  } else {
    parts().weight.detach().copy_(as_weight(matrix));
  }
}

void Layer::set_factors(const at::Tensor& up, const at::Tensor& down) const {
  set_parts({.svd_down = as_parameter(down),
             .svd_up = as_parameter(up),
             .svd_energy = parts().svd_energy,
             .adapters = parts().adapters});
}

void Layer::set_quantized(const at::Tensor& matrix) const {
  constexpr int kLargest = 127;
  const at::Tensor values = widened(matrix).to(stored().device());
  const at::Tensor scales = values.abs().amax(1).div(kLargest).clamp_min(std::numeric_limits<float>::min());
  const at::Tensor steps = values.div(scales.unsqueeze(1)).round_().to(at::kChar);
  set_parts({.weight = (is_transposed() ? steps.t() : steps).contiguous(),
             .weight_scale = scales,
             .adapters = parts().adapters});
}

void Layer::set_rank(std::optional<int64_t> rank) const {
  if (rank == svd_rank()) {
    return;
  }
  if (!rank) {
    set_matrix(at::zeros({outputs(), inputs()}));
    return;
  }
  if (linear_ == nullptr || is_tied_ || *rank < 1 || *rank > std::min(inputs(), outputs())) {
    throw ModelError(fmt::format("the layer '{}' cannot have an SVD rank of {}: it is {} of {} by {}", name(), *rank,
                                 linear_ == nullptr || is_tied_ ? "an embedding or a tied weight" : "a matrix",
                                 outputs(), inputs()));
  }
  set_factors(at::zeros({outputs(), *rank}), at::zeros({*rank, inputs()}));
}

void Layer::set_quantization(bool is_on) const {
  if (is_on == is_quantized()) {
    return;
  }
  if (linear_ == nullptr || is_tied_) {
    throw ModelError(fmt::format("the layer '{}' cannot be quantised: it is an embedding or a tied weight", name()));
  }
  const at::Tensor zeros = at::zeros({outputs(), inputs()});
  is_on ? set_quantized(zeros) : set_matrix(zeros);
}

bool Layer::take_rank_from(const TensorDict& weights) const {
  const at::Tensor down = weights.find(child_name(name(), kSvdDown));
  if (down.defined() && down.dim() == 2) {
    set_rank(down.size(0));
  } else if (weights.contains(child_name(name(), "weight"))) {
    set_rank(std::nullopt);
    set_quantization(weights.contains(child_name(name(), kWeightScale)));
  } else {
    return false;
  }
  return true;
}

void Layer::set_svd_energy(std::optional<double> energy) const {
  if (linear_ != nullptr) {
    linear_->svd_energy_ = energy;
  }
}

Adapter& Layer::set_adapter(const AdapterSpec& spec) const {
  // The rank may come from an untrusted file. This limit keeps the allocation in proportion to the model.
  constexpr int64_t kRankOfAnyLayer = 1024;
  if (const int64_t limit = std::max(kRankOfAnyLayer, std::min(inputs(), outputs())); spec.rank > limit) {
    throw ArgumentError(fmt::format("the layer '{}' of {} by {} cannot have an adapter of rank {}; the limit is {}",
                                    name(), outputs(), inputs(), spec.rank, limit));
  }
  Parts changed = parts();
  std::shared_ptr<Adapter>& slot = spec.is_lora() ? changed.adapters.lora : changed.adapters.bottleneck;
  slot = std::make_shared<Adapter>(spec, spec.is_lora() ? inputs() : outputs(), outputs(), working_options());
  set_parts(changed);
  return *slot;
}

std::string Layer::obstacle_to_merging_lora() const {
  const std::shared_ptr<Adapter> lora = parts().adapters.lora;
  if (!lora || (!is_tied_ && lora->part_name() != kLookupLora)) {
    return "";
  }
  return fmt::format("the weight of '{}' is tied to another layer that does not have its LoRA, and would change too",
                     name());
}

LayerRollback::LayerRollback(const std::vector<Layer>& layers) {
  for (const Layer& layer : layers) {
    before_.emplace_back(layer, layer.parts());
  }
}

LayerRollback::~LayerRollback() {
  for (const auto& [layer, parts] : before_) {
    layer.set_parts(parts);
  }
}

}  // namespace stoker::detail
