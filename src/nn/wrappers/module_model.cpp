#include "nn/wrappers/module_model.h"

#include <fmt/format.h>
#include <torch/nn/module.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>

#include <stoker/core/error.h>
#include <stoker/nn/linear.h>

#include "nn/layers/layer_classes.h"
#include "nn/walk.h"
#include "nn/wrappers/model_wrapper.h"

namespace stoker {
namespace {

using torch::nn::Module;

/// The usual way to tie weights in C++, `head->weight = embedding->weight`, leaves the old tensor registered but
/// unused.
at::Tensor weight_in_use(Module& module, const at::Tensor& registered) {
  at::Tensor member;
  if (const auto* linear = module.as<torch::nn::Linear>()) {
    member = linear->weight;
  } else if (const auto* embedding = module.as<torch::nn::Embedding>()) {
    member = embedding->weight;
  } else if (const auto* own_linear = module.as<LinearImpl>()) {
    member = own_linear->weight;
  } else if (const auto* own_embedding = module.as<EmbeddingImpl>()) {
    member = own_embedding->weight;
  }
  return member.defined() && member.is_leaf() ? member : registered;
}

/// Returns the `Recurrent` module within `module`, or null if there is none.
std::shared_ptr<Recurrent> recurrent_part(const std::shared_ptr<Module>& module) {
  std::shared_ptr<Recurrent> found = std::dynamic_pointer_cast<Recurrent>(module);
  for (const std::shared_ptr<Module>& child : module->children()) {
    std::shared_ptr<Recurrent> within = child ? recurrent_part(child) : nullptr;
    if (found && within && within != found) {
      throw ModelError(fmt::format(
          "{} has two Recurrent modules, but a model carries one state; keep every layer's tensors in one of them",
          module->name()));
    }
    if (within) {
      found = std::move(within);
    }
  }
  return found;
}

}  // namespace

ModuleModel::ModuleModel(std::shared_ptr<Module> module, detail::Forward forward)
    : module_(std::move(module)), forward_(std::move(forward)), recurrent_(recurrent_part(module_)) {}

TensorDict ModuleModel::named_parameters() const {
  TensorDict parameters;
  walk(*module_, "", [&](const std::string& name, Module& part) {
    for (const auto& own : part.named_parameters(/*recurse=*/false)) {
      parameters.set(child_name(name, own.key()), own.key() == "weight" ? weight_in_use(part, *own) : *own);
    }
  });
  return parameters;
}

TensorDict ModuleModel::named_buffers() const {
  TensorDict buffers;
  walk(*module_, "", [&](const std::string& name, Module& part) {
    for (const auto& own : part.named_buffers(/*recurse=*/false)) {
      buffers.set(child_name(name, own.key()), *own);
    }
  });
  return buffers;
}

bool ModuleModel::is_training() const {
  return module_->is_training();
}

void ModuleModel::set_training(bool training) {
  module_->train(training);
}

std::vector<bool> ModuleModel::modes() const {
  std::vector<bool> result;
  walk(*module_, "", [&](const std::string& /*name*/, Module& part) { result.push_back(part.is_training()); });
  return result;
}

// `train` also sets a module's children. The walk reaches them afterwards, and corrects them.
void ModuleModel::restore_modes(const std::vector<bool>& modes) {
  size_t next = 0;
  walk(*module_, "", [&](const std::string& /*name*/, Module& part) {
    if (next < modes.size() && part.is_training() != modes[next]) {
      part.train(modes[next]);
    }
    ++next;
  });
}

void ModuleModel::to(const MoveOptions& options) {
  Model::to(options);
  if (options.device) {
    module_->to(*options.device);  // Everything has moved already, but this lets an RNN repack its weights.
  }
}

std::set<std::string> ModuleModel::no_decay_parameters() const {
  std::set<std::string> names = Model::no_decay_parameters();
  walk(*module_, "", [&](const std::string& name, Module& part) {
    if (is_norm_class(part.name())) {
      for (const std::string& own : part.named_parameters(/*recurse=*/false).keys()) {
        names.insert(child_name(name, own));
      }
    }
  });
  return names;
}

std::set<std::string> ModuleModel::embedding_and_head_parameters() const {
  std::set<std::string> names = Model::embedding_and_head_parameters();
  walk(*module_, "", [&](const std::string& name, Module& part) {
    if (is_embedding_class(part.name())) {
      names.insert(child_name(name, "weight"));
    }
  });
  return names;
}

namespace detail {

std::shared_ptr<Model> make_module_model(std::shared_ptr<Module> module, Forward forward) {
  if (!module) {
    throw ArgumentError("the module is null; construct it before making a model of it");
  }
  return std::make_shared<ModuleModel>(std::move(module), std::move(forward));
}

ModelOutput with_loss(const at::Tensor& predictions, const Batch& batch, const Loss& loss,
                      const SupervisedOptions& options) {
  const at::Tensor labels = batch.find(options.label_name);
  ModelOutput output = labels.defined() ? to_output(loss(predictions, labels)) : ModelOutput();
  output.predictions = predictions;
  output.labels = labels;
  return output;
}

void fail_without_forward() {
  throw ModelError(
      "the module has no forward that takes a Batch or one tensor; give from_module a function that calls it, or "
      "override the Trainer's compute_loss");
}

Module* find_module(const Model& model) {
  if (const auto* wrapper = dynamic_cast<const ModelWrapper*>(&model)) {
    return find_module(wrapper->inner());
  }
  const auto* adapter = dynamic_cast<const ModuleModel*>(&model);
  return adapter != nullptr ? &adapter->module() : nullptr;
}

ModelOutput to_output(const at::Tensor& tensor) {
  return tensor.defined() && tensor.dim() == 0 ? ModelOutput{.loss = tensor} : ModelOutput{.predictions = tensor};
}

}  // namespace detail

Module& unwrap_model(Model& model) {
  Module* module = detail::find_module(model);
  if (module == nullptr) {
    throw ArgumentError(
        "unwrap_model needs a model made by from_exported, or from a torch::nn::Module by from_module or supervised");
  }
  return *module;
}

}  // namespace stoker
