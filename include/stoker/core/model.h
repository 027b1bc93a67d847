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
  /// Applies to floating-point tensors only.
  std::optional<at::ScalarType> dtype{};
};

/// What the Trainer needs of a model. `supervised`, `from_module` and `from_script` make one from a LibTorch module.
class Model {
 public:
  virtual ~Model() = default;

  virtual ModelOutput forward(const Batch& batch) = 0;
  /// Frozen parameters too. A tied parameter may stand under several names.
  virtual TensorDict named_parameters() const = 0;
  virtual TensorDict named_buffers() const { return {}; }

  virtual bool is_training() const { return training_; }
  /// Puts the model and all its parts in training or evaluation mode.
  virtual void set_training(bool training) { training_ = training; }
  /// The mode of each part, to be given back to `restore_modes`.
  virtual std::vector<bool> modes() const { return {is_training()}; }
  virtual void restore_modes(const std::vector<bool>& modes) { set_training(modes.front()); }

  /// Moves parameters and buffers in place. Tied ones stay tied.
  virtual void to(const MoveOptions& options);
  /// The names of the biases and norm weights. The default goes by the names themselves.
  virtual std::set<std::string> no_decay_parameters() const;
  /// For a recurrent model: what it carries from one batch to the next.
  virtual TensorDict* carried_state() { return nullptr; }

 private:
  bool training_ = true;
};

}  // namespace stoker
