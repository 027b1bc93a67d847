#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <torch/nn/module.h>

#include "nn/exported/program.h"

namespace stoker::exported {

/// Gives an exported model's weights to `torch::nn::Module`s with Python's names and classes, so that whatever works
/// on modules works on it. A plain linear layer or embedding becomes Stoker's own, which takes adapters.
class ModuleTree {
 public:
  /// Also links the programs' nodes to their modules and layers.
  ModuleTree(const std::vector<Program*>& programs, const TensorDict& weights);
  ModuleTree(const ModuleTree&) = delete;
  ModuleTree& operator=(const ModuleTree&) = delete;

  const std::shared_ptr<torch::nn::Module>& root() const { return modules_.at(""); }
  /// Returns null unless a module has that tensor. The tensor is undefined while its layer is compressed.
  const at::Tensor* find(const std::string& name) const;
  /// Returns the names of the parameters that a norm operator scales or shifts by.
  const std::set<std::string>& norm_parameters() const { return norm_parameters_; }

 private:
  const std::shared_ptr<torch::nn::Module>& module_at(const std::string& path);
  void add_tensor(const Signature::State& state, const at::Tensor& tensor);
  void link(Program& program);

  std::map<std::string, std::string> class_names_;
  std::map<std::string, std::shared_ptr<torch::nn::Module>> layers_;
  std::map<std::string, std::shared_ptr<torch::nn::Module>> modules_;
  std::deque<at::Tensor> plain_tensors_;
  std::map<std::string, const at::Tensor*> tensors_;
  std::set<std::string> norm_parameters_;
};

}  // namespace stoker::exported
