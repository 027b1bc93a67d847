#include "nn/exported/module_tree.h"

#include <algorithm>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/nn/linear.h>

#include "nn/exported/find_layers.h"

namespace stoker::exported {
namespace {

using StateKind = Signature::State::Kind;

const at::Tensor* tensor_of_layer(torch::nn::Module& layer, const std::string& own_name) {
  if (const auto* linear = layer.as<LinearImpl>()) {
    return own_name == "bias" ? &linear->bias : &linear->weight;
  }
  return &layer.as<EmbeddingImpl>()->weight;
}

}  // namespace

ModuleTree::ModuleTree(const std::vector<Program*>& programs, const TensorDict& weights)
    : layers_(find_layers(programs, weights)) {
  for (const Program* program : programs) {
    for_each_node(program->graph.nodes, [&](const Node& node) {
      for (const ModuleCall* call = node.call.get(); call != nullptr; call = call->caller.get()) {
        class_names_.try_emplace(call->path, call->class_name);
      }
    });
  }
  module_at("");
  for (const Program* program : programs) {
    for (const Signature::State& state : program->signature.state) {
      if (tensors_.contains(state.name)) {
        continue;
      }
      if (state.kind == StateKind::Parameter || state.kind == StateKind::Buffer) {
        add_tensor(state, weights[state.name]);
      } else if (state.kind == StateKind::NonPersistentBuffer && program->aliases.is_written(state.value)) {
        add_tensor(state, program->constants[state.name].clone());  // An exact resume needs whatever changes.
      }
    }
  }
  for (Program* program : programs) {
    link(*program);
  }
}

const at::Tensor* ModuleTree::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found != tensors_.end() ? found->second : nullptr;
}

const std::shared_ptr<torch::nn::Module>& ModuleTree::module_at(const std::string& path) {
  constexpr int64_t kMaxDepth = 200;
  if (const auto found = modules_.find(path); found != modules_.end()) {
    return found->second;
  }
  if (std::ranges::count(path, '.') >= kMaxDepth) {
    throw IoError(fmt::format("its modules are nested more than {} deep", kMaxDepth));
  }
  // A container such as a `ModuleList` is never called, so the graph does not know its class.
  const std::shared_ptr<torch::nn::Module> module =
      layers_.contains(path)
          ? layers_.at(path)
          : std::make_shared<torch::nn::Module>(class_names_.try_emplace(path, "Module").first->second);
  if (!path.empty()) {
    module_at(owner_of(path))->register_module(path.substr(path.rfind('.') + 1), module);
  }
  return modules_[path] = module;
}

void ModuleTree::add_tensor(const Signature::State& state, const at::Tensor& tensor) {
  const std::string path = owner_of(state.name);
  const std::string own_name = state.name.substr(state.name.rfind('.') + 1);
  torch::nn::Module& module = *module_at(path);
  if (layers_.contains(path)) {
    tensors_[state.name] = tensor_of_layer(module, own_name);
    return;
  }
  state.kind == StateKind::Parameter ? module.register_parameter(own_name, tensor, tensor.requires_grad())
                                     : module.register_buffer(own_name, tensor);
  tensors_[state.name] = &plain_tensors_.emplace_back(tensor);
}

void ModuleTree::link(Program& program) {
  std::map<ValueId, std::string> parameters;
  for (const Signature::State& state : program.signature.state) {
    if (state.kind == StateKind::Parameter) {
      parameters[state.value] = state.name;
    }
  }
  const auto parameter_in = [&](std::optional<ValueId> value) {
    return value && parameters.contains(*value) ? parameters.at(*value) : "";
  };
  for_each_node(program.graph.nodes, [&](Node& node) {
    if (!node.evaluation_arguments.empty() || node.kind == Node::Kind::TrainingOnly) {
      node.module = module_at(node.call ? node.call->path : "");
    }
    if (const auto layer = layers_.find(owner_of(parameter_in(layer_weight_of(node)))); layer != layers_.end()) {
      node.layer = layer->second;
    }
    if (node.position_of("eps")) {
      norm_parameters_.insert({parameter_in(node.value_of("weight")), parameter_in(node.value_of("bias"))});
    }
  });
  norm_parameters_.erase("");
}

}  // namespace stoker::exported
