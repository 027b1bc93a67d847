#include "nn/peft/freezing.h"

#include <set>

#include "core/tensors/ties.h"
#include "nn/layers/layer_classes.h"
#include "nn/peft/patterns.h"

namespace stoker::detail {

ParameterRoles ParameterRoles::of(const torch::nn::Module& module) {
  std::vector<std::string> adapter_names;
  std::set<std::string> kept_modules;
  for (const Layer& layer : Layer::all_of(module)) {
    for (const std::shared_ptr<Adapter>& adapter : layer.adapters()) {
      adapter_names.push_back(child_name(layer.name(), adapter->part_name()));
      std::ranges::copy(adapter->spec().modules_to_save, std::inserter(kept_modules, kept_modules.end()));
    }
  }
  const std::vector<std::string> kept_names(kept_modules.begin(), kept_modules.end());
  const TensorDict named = model_view(module)->named_parameters();
  const std::vector<std::string> names = named.names();
  const std::vector<at::Tensor> parameters = named.tensors();
  const std::vector<size_t> first = first_of_each_tie(parameters);
  std::set<size_t> kept_ties;
  for (size_t i = 0; i < names.size(); ++i) {
    if (lies_within(names[i], kept_names)) {
      kept_ties.insert(first[i]);
    }
  }
  ParameterRoles roles;
  for (size_t i = 0; i < names.size(); ++i) {
    if (lies_within(names[first[i]], adapter_names)) {
      roles.adapters.push_back(parameters[i]);
    } else {
      (kept_ties.contains(first[i]) ? roles.kept : roles.base).push_back(parameters[i]);
    }
  }
  return roles;
}

void set_trainable(const std::vector<at::Tensor>& parameters, bool trainable) {
  for (const at::Tensor& parameter : parameters) {
    parameter.set_requires_grad(trainable && (parameter.is_floating_point() || parameter.is_complex()));
    if (!trainable) {
      parameter.mutable_grad().reset();
    }
  }
}

void freeze_base(const torch::nn::Module& module) {
  const ParameterRoles roles = ParameterRoles::of(module);
  set_trainable(roles.base, false);
  set_trainable(roles.kept, true);
}

}  // namespace stoker::detail
