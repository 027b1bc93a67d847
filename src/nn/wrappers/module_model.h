#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include <stoker/nn/module_model.h>

namespace stoker {

/// Takes its weights and modes from a LibTorch module, and its forward pass from a function.
class ModuleModel : public Model {
 public:
  ModuleModel(std::shared_ptr<torch::nn::Module> module, detail::Forward forward);

  torch::nn::Module& module() const { return *module_; }
  ModelOutput forward(const Batch& batch) override { return forward_(batch); }

  TensorDict named_parameters() const override;
  TensorDict named_buffers() const override;
  bool is_training() const override;
  void set_training(bool training) override;
  std::vector<bool> modes() const override;
  void restore_modes(const std::vector<bool>& modes) override;
  void to(const MoveOptions& options) override;
  std::set<std::string> no_decay_parameters() const override;
  std::set<std::string> embedding_and_head_parameters() const override;
  TensorDict* carried_state() override { return recurrent_ ? &recurrent_->carried_state() : nullptr; }

 private:
  std::shared_ptr<torch::nn::Module> module_;
  detail::Forward forward_;
  std::shared_ptr<Recurrent> recurrent_;
};

}  // namespace stoker
