#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <torch/nn/cloneable.h>

#include <stoker/core/json_object.h>
#include <stoker/runtime/rng.h>

namespace stoker::detail {

// These name a layer's parts. Saved files contain them, so they must never change.
inline constexpr const char* kSvdDown = "svd_down";
inline constexpr const char* kSvdUp = "svd_up";
inline constexpr const char* kWeightScale = "weight_scale";
inline constexpr const char* kLora = "lora";
/// This is LoRA on an embedding that does not affect the tied output layer, as in peft.
inline constexpr const char* kLookupLora = "lookup_lora";
inline constexpr const char* kBottleneck = "bottleneck";

struct AdapterSpec {
  /// The name is `kLora`, `kLookupLora` or `kBottleneck`.
  std::string name = kLora;
  int64_t rank = 0;
  double alpha = 1.0;
  double dropout = 0.0;
  /// These are the full names of the modules that are trained and saved with the adapter.
  std::vector<std::string> modules_to_save{};

  bool is_lora() const { return name != kBottleneck; }
  void validate() const;
  /// The JSON omits the name, which is the key that it is stored under.
  JsonObject to_json() const;
  static AdapterSpec from_json(const std::string& name, const JsonObject& values);
};

/// An adapter is two low-rank matrices that add to a layer's output. LoRA reads the layer's input, and a bottleneck
/// reads its output.
class Adapter : public torch::nn::Cloneable<Adapter> {
 public:
  /// The adapter holds zeros until it is initialised or loaded.
  Adapter(AdapterSpec spec, int64_t inputs, int64_t outputs, const at::TensorOptions& options);
  void reset() override;
  /// One matrix stays zero, so the layer's output is unchanged at first.
  void initialise(Rng rng, bool for_lookup);

  AdapterSpec spec() const;
  /// Takes the dropout, and adds the `modules_to_save`.
  void take_training_settings(const AdapterSpec& spec);
  const std::string& part_name() const { return spec_.name; }
  bool is_lora() const { return spec_.is_lora(); }
  bool adds_nothing() const;
  bool drops_inputs() const { return is_training() && spec_.dropout > 0; }
  /// Returns LoRA's `alpha / rank`. It would wait for an accelerator.
  double scale_on_host() const { return alpha_.item<double>() / static_cast<double>(spec_.rank); }
  /// Returns whether the adapter has that rank and alpha, to the precision of its dtype.
  bool fits(const AdapterSpec& spec) const;

  at::Tensor forward(const at::Tensor& input) const;
  at::Tensor look_up(const at::Tensor& indices, int64_t padding_idx) const;
  at::Tensor project(const at::Tensor& hidden) const;
  /// These return LoRA's `up` times its scale, and its full [outputs, inputs] update. Both are `widened`.
  at::Tensor scaled_up() const;
  at::Tensor weight_change() const;

  /// `down` is [rank, inputs], and `up` is [outputs, rank].
  at::Tensor down;
  at::Tensor up;
  /// This is set while the adapter waits to start training and `adds_nothing`, so that it costs nothing.
  bool skipped = false;

 private:
  void register_tensors(int64_t inputs, int64_t outputs, const at::TensorOptions& options);
  at::Tensor scale() const { return alpha_ / spec_.rank; }

  AdapterSpec spec_;
  at::Tensor down_bias_;
  at::Tensor up_bias_;
  at::Tensor alpha_;  // It is a buffer, so that the weights alone are enough to rebuild the model.
};

/// Returns the tensor detached, and in float32 unless it is already wider.
at::Tensor widened(const at::Tensor& tensor);

}  // namespace stoker::detail
