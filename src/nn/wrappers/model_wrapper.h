#pragma once

#include <memory>
#include <utility>

#include <stoker/core/model.h>

namespace stoker {

/// Passes every call on to another model. `unwrap_model` looks through it.
class ModelWrapper : public Model {
 public:
  explicit ModelWrapper(std::shared_ptr<Model> inner) : inner_(std::move(inner)) {}

  const Model& inner() const { return *inner_; }

  ModelOutput forward(const Batch& batch) override { return inner_->forward(batch); }
  TensorDict named_parameters() const override { return inner_->named_parameters(); }
  TensorDict named_buffers() const override { return inner_->named_buffers(); }
  bool is_training() const override { return inner_->is_training(); }
  void set_training(bool training) override { inner_->set_training(training); }
  std::vector<bool> modes() const override { return inner_->modes(); }
  void restore_modes(const std::vector<bool>& modes) override { inner_->restore_modes(modes); }
  void to(const MoveOptions& options) override {
    inner_->to(options);
    Model::to(options);  // This moves the buffers that a subclass adds.
  }
  std::set<std::string> no_decay_parameters() const override { return inner_->no_decay_parameters(); }
  std::set<std::string> embedding_and_head_parameters() const override {
    return inner_->embedding_and_head_parameters();
  }
  TensorDict* carried_state() override { return inner_->carried_state(); }

 private:
  std::shared_ptr<Model> inner_;
};

}  // namespace stoker
