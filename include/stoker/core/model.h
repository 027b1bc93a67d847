#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include <stoker/core/model_output.h>
#include <stoker/core/tensor_dict.h>

namespace stoker {

struct MoveOptions {
  std::optional<at::Device> device{};
  /// Only floating-point tensors are converted.
  std::optional<at::ScalarType> dtype{};
};

/// The Trainer uses a model through this interface. `supervised`, `from_module` and `from_script` make one from a
/// LibTorch module, and `from_exported` from a PyTorch model.
class Model {
 public:
  virtual ~Model() = default;

  virtual ModelOutput forward(const Batch& batch) = 0;
  /// Includes frozen parameters. A tied parameter may appear under several names.
  virtual TensorDict named_parameters() const = 0;
  virtual TensorDict named_buffers() const { return {}; }

  virtual bool is_training() const { return training_; }
  /// Puts the model and all its submodules in training or evaluation mode.
  virtual void set_training(bool training) { training_ = training; }
  /// Returns whether each submodule is in training mode, in the form that `restore_modes` takes.
  virtual std::vector<bool> modes() const { return {is_training()}; }
  virtual void restore_modes(const std::vector<bool>& modes) { set_training(modes.front()); }

  /// Moves parameters and buffers in place. Tied ones stay tied.
  virtual void to(const MoveOptions& options);
  /// Returns the names of the biases and norm weights, which get no weight decay. The default recognises them by name.
  virtual std::set<std::string> no_decay_parameters() const;
  /// Returns the hidden state that a recurrent model carries from one batch to the next.
  virtual TensorDict* carried_state() { return nullptr; }
  /// Returns the names of the embeddings and the output layers' weights, which Muon leaves to AdamW. The default
  /// recognises them by name and position.
  virtual std::set<std::string> embedding_and_head_parameters() const;

 private:
  bool training_ = true;
};

}  // namespace stoker
