#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/core/state_dict.h>
#include <stoker/nn/module_model.h>
#include <stoker/pretrained/options.h>

#include "pretrained/config_reader.h"
#include "pretrained/model_files.h"
#include "runtime/scopes.h"

namespace stoker::models {

/// Does the part of `from_pretrained` that all models share. Call `build`, `read_weights` and `load`, in that order.
class ModelLoader {
 public:
  /// Reads config.json.
  ModelLoader(const std::string& folder_or_name, PretrainedOptions options);

  const ModelFiles& files() const { return files_; }
  const PretrainedOptions& options() const { return options_; }
  /// Returns config.json as it was saved.
  const nlohmann::json& config() const { return config_; }
  /// Returns the entries that `build` did not read. Python may need them, so they are saved again.
  const JsonObject& unread_config() const { return unread_config_; }

  /// Runs `make`, which reads the configuration and constructs the model. Its matrices are left unfilled.
  void build(const std::function<void(ConfigReader&)>& make);
  /// Does the same for a model that takes the options `dtype` and `load_in_8bit`. Its weights are then read one at a
  /// time within `load`, and `read_weights` gives only their outlines.
  void build_in_stored_dtype(const std::function<void(ConfigReader&)>& make);
  /// Returns the weights under the model's own names, where it has them. The file may have `base_prefix` where the
  /// model does not, or the other way round, since only a model with a head has it.
  TensorDict read_weights(const torch::nn::Module& model, const std::string& base_prefix);
  /// Returns the values of `weights[name]`, which may be an outline.
  at::Tensor values_of(const TensorDict& weights, const std::string& name) const;
  /// Returns the class that the model was saved from, unless that is unknown or its name ends in `suffix`.
  std::optional<std::string> architecture_unless(std::string_view suffix) const;
  /// Takes the layer `head` out of `weights`, and says so. `reason` follows "the saved head".
  void replace_head(TensorDict& weights, const std::string& head, std::string_view reason);
  /// Loads the weights, initialises the missing matrices, enters evaluation mode and reports. `initializer_range` is
  /// for the matrices of a layer that names no standard deviation of its own.
  LoadReport load(torch::nn::Module& model, const TensorDict& weights, double initializer_range) const;

 private:
  void build_as(at::ScalarType dtype, const std::function<void(ConfigReader&)>& make);
  void copy_one_by_one(torch::nn::Module& model, const TensorDict& weights) const;
  void report(const LoadReport& report) const;

  AutogradScope autograd_;  // A model made under the host's InferenceMode could not be trained.
  PretrainedOptions options_;
  ModelFiles files_;
  nlohmann::json config_;
  JsonObject unread_config_;
  std::vector<std::string> replaced_;
  std::optional<DeferredTensors> stored_;
  std::map<const at::TensorImpl*, std::string> stored_names_;  // It finds an outline whatever it has been renamed to.
};

}  // namespace stoker::models
