#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace torch::nn {
class Module;
}  // namespace torch::nn

// Adapters go on `stoker::Linear` and `stoker::Embedding` layers, which patterns choose. A pattern is whole parts of a
// layer's name, with `*` for any text ("query", "layer.0", "h.*.mlp"); or a role ("self_attention", "cross_attention",
// "feed_forward", "embeddings"); or a group; or several of these that must all hold ("decoder:cross_attention").
// One that matches nothing is an error. A function here that throws leaves the module unchanged.
namespace stoker {

struct LoraOptions {
  /// None takes the attention and feed-forward layers, or all linear layers in a model without roles.
  std::vector<std::string> targets{};
  std::vector<std::string> exclude{};
  int64_t rank = 8;
  /// The adapter's output is scaled by `alpha / rank`.
  double alpha = 8.0;
  double dropout = 0.0;
  /// Names of modules, such as a new head, that are trained whole and saved with the adapters.
  std::vector<std::string> modules_to_save{};
  /// Freezes all but the adapters and `modules_to_save`.
  bool freeze_base = true;
  /// With a layer's name, fixes the adapter's first values. LibTorch's global generator is not used.
  int64_t seed = 0;
};

/// The fields are as in `LoraOptions`.
struct BottleneckOptions {
  /// Where a pattern matches layers that end a block, it takes only those.
  std::vector<std::string> targets{};
  std::vector<std::string> exclude{};
  /// The width inside the adapter.
  int64_t rank = 16;
  double dropout = 0.0;
  std::vector<std::string> modules_to_save{};
  bool freeze_base = true;
  int64_t seed = 0;
};

/// Both return the names of the layers chosen, whose outputs are unchanged at first. A layer that has the same adapter
/// already keeps it, so a call may be repeated.
std::vector<std::string> add_lora(torch::nn::Module& module, const LoraOptions& options = {});
std::vector<std::string> add_bottleneck(torch::nn::Module& module, const BottleneckOptions& options = {});

/// Adds each LoRA into its layer's weight, and removes it. What was frozen stays so.
void merge_lora(torch::nn::Module& module);

enum class AdapterKind : uint8_t { Lora, Bottleneck };

struct SaveAdaptersOptions {
  /// None takes every layer that has an adapter.
  std::vector<std::string> targets{};
  /// Unset takes both.
  std::optional<AdapterKind> kind{};
  /// Unset takes those that the adapters were added or loaded with.
  std::optional<std::vector<std::string>> modules_to_save{};
  /// For peft's `AutoPeftModel`, which finds the base model by them. Give it a classifier's `num_labels` too.
  std::string base_model_name_or_path{};
  std::string task_type{};
};

/// Writes LoRA as peft's `adapter_config.json` and `adapter_model.safetensors`, and bottlenecks as
/// `bottleneck_adapters.safetensors`.
void save_adapters(const torch::nn::Module& module, const std::filesystem::path& folder,
                   const SaveAdaptersOptions& options = {});

struct LoadAdaptersOptions {
  bool freeze_base = true;
};

/// Adds the adapters in a folder from `save_adapters` or from peft, in place of any of their kind on the same layers.
/// Returns the names of those layers.
std::vector<std::string> load_adapters(torch::nn::Module& module, const std::filesystem::path& folder,
                                       const LoadAdaptersOptions& options = {});

}  // namespace stoker
