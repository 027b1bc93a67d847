#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <stoker/core/model.h>
#include <stoker/nn/linear.h>

#include "nn/peft/adapter.h"

namespace stoker::detail {

inline constexpr const char* kWeightsFile = "model.safetensors";

/// Gives compression and adapters one view of a `Linear` or an `Embedding` in a model. It is a handle, so its copies
/// change the same layer.
class Layer {
 public:
  /// Holds everything that compression and adapters replace. The tensors are shared with the layer.
  struct Parts {
    at::Tensor weight{};
    at::Tensor weight_scale{};
    at::Tensor svd_down{};
    at::Tensor svd_up{};
    /// This is the energy fraction that decided the layer's rank, or decided that it stays dense.
    std::optional<double> svd_energy{};
    LayerAdapters adapters{};
  };

  /// Returns the layers in module order. A layer that is registered twice appears once, under its first name.
  static std::vector<Layer> all_of(const torch::nn::Module& root);

  const std::string& name() const { return names_.front(); }
  const std::vector<std::string>& names() const { return names_; }
  /// Each of these returns null for the other kind of layer.
  const LinearImpl* linear() const { return linear_; }
  const EmbeddingImpl* embedding() const { return embedding_; }
  int64_t inputs() const { return linear_ != nullptr ? linear_->in_features() : embedding_->num_embeddings(); }
  int64_t outputs() const { return linear_ != nullptr ? linear_->out_features() : embedding_->embedding_dim(); }
  /// Returns whether another module of the model shares this weight.
  bool is_tied() const { return is_tied_; }
  /// Returns an empty name unless this is an embedding with a tied output layer.
  std::string tied_output() const { return embedding_ != nullptr ? embedding_->options().tied_output : ""; }
  /// Returns whether the weight is stored as [inputs, outputs].
  bool is_transposed() const { return linear_ == nullptr || linear_->options().transposed; }
  std::optional<int64_t> svd_rank() const { return linear_ != nullptr ? linear_->svd_rank() : std::nullopt; }
  /// Returns whether the weight is stored in 8 or 16 bits, though the layer computes in float32.
  bool is_narrow() const { return linear_ != nullptr ? linear_->has_narrow_weight() : embedding_->has_narrow_weight(); }
  bool is_quantized() const { return parts().weight_scale.defined(); }

  Parts parts() const;
  void set_parts(const Parts& parts) const;
  std::vector<std::shared_ptr<Adapter>> adapters() const;
  /// Returns the layer's adapter of that kind, or null.
  std::shared_ptr<Adapter> adapter_like(const AdapterSpec& spec) const;

  /// Describes the tensors that the layer computes with.
  at::TensorOptions working_options() const;
  /// Returns the `widened` weight without adapters, as [outputs, inputs].
  at::Tensor matrix() const;
  /// Converts such a matrix to the layout, dtype and device of the layer's weight. A narrow layer's is float32.
  at::Tensor as_weight(const at::Tensor& matrix) const;
  /// These keep the dtype and the device, and a frozen weight stays frozen.
  void set_matrix(const at::Tensor& matrix) const;
  void set_factors(const at::Tensor& up, const at::Tensor& down) const;
  /// Stores a linear layer's matrix in 8 bits, with a scale for each output, and freezes it.
  void set_quantized(const at::Tensor& matrix) const;
  /// Fills the layer with zeros if the rank changes. An unset rank makes the layer dense.
  void set_rank(std::optional<int64_t> rank) const;
  /// This too fills the layer with zeros if it changes.
  void set_quantization(bool is_on) const;
  /// Calls those two with what it finds in a model's `weights`. Returns false, and changes nothing, if they do not
  /// include this layer.
  bool take_rank_from(const TensorDict& weights) const;
  void set_svd_energy(std::optional<double> energy) const;
  /// Installs a new adapter of zeros, which replaces any of its kind.
  Adapter& set_adapter(const AdapterSpec& spec) const;

  /// Returns why the LoRA cannot be merged into the weight. The text is empty if it can, or if there is no LoRA.
  std::string obstacle_to_merging_lora() const;

 private:
  at::Tensor stored() const;
  at::Tensor as_parameter(const at::Tensor& values) const;

  std::vector<std::string> names_;
  LinearImpl* linear_ = nullptr;
  EmbeddingImpl* embedding_ = nullptr;
  bool is_tied_ = false;
};

std::vector<std::string> names_of(const std::vector<Layer>& layers);
/// Returns the layer with that full name, or throws a `ModelError`.
const Layer& layer_named(const std::vector<Layer>& layers, const std::string& name);

/// Returns a model that does not own the module, for `state_dict` and similar functions.
std::shared_ptr<Model> model_view(const torch::nn::Module& module);

/// Restores the layers' parts on destruction, unless `keep` was called.
class LayerRollback {
 public:
  explicit LayerRollback(const std::vector<Layer>& layers);
  LayerRollback(const LayerRollback&) = delete;
  LayerRollback& operator=(const LayerRollback&) = delete;
  ~LayerRollback();

  void keep() { before_.clear(); }

 private:
  std::vector<std::pair<Layer, Layer::Parts>> before_;
};

}  // namespace stoker::detail
