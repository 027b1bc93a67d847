#include <cmath>

#include <fmt/format.h>

#include <stoker/io/safetensors.h>
#include <stoker/io/text_file.h>

#include "core/json/json_values.h"
#include "nn/layers/layer_classes.h"
#include "nn/layers/shared_embedding.h"
#include "nn/peft/adapter_set.h"
#include "nn/peft/patterns.h"

namespace stoker::detail {
namespace {

/// The keys of `rank_pattern` and `alpha_pattern` are regular expressions.
std::string regex_for_only(const std::string& name) {
  std::string pattern = "^";
  for (const char letter : name) {
    pattern += std::string_view(R"(\.^$|()[]{}*+?)").find(letter) != std::string_view::npos ? "\\" : "";
    pattern += letter;
  }
  return pattern;
}

nlohmann::json alpha_to_json(double alpha) {
  return alpha == std::floor(alpha) && alpha < 1e15 ? nlohmann::json(static_cast<int64_t>(alpha))
                                                    : nlohmann::json(alpha);
}

nlohmann::json text_or_null(const std::string& text) {
  return text.empty() ? nlohmann::json() : nlohmann::json(text);
}

class PeftFiles {
 public:
  PeftFiles(const AdapterSet& set, const SaveAdaptersOptions& options)
      : usual_(set.entries.front().spec),
        config_({{"peft_type", "LORA"},
                 {"base_model_name_or_path", text_or_null(options.base_model_name_or_path)},
                 {"task_type", text_or_null(options.task_type)},
                 {"inference_mode", true},
                 {"r", usual_.rank},
                 {"lora_alpha", alpha_to_json(usual_.alpha)},
                 {"lora_dropout", usual_.dropout},
                 {"rank_pattern", nlohmann::json::object()},
                 {"alpha_pattern", nlohmann::json::object()},
                 {"bias", "none"},
                 {"fan_in_fan_out", false},
                 {"modules_to_save", nullptr}}) {}

  void add_lora(const Layer& layer, const AdapterSpec& spec) {
    const at::Tensor down = layer.parts().adapters.lora->down;
    const at::Tensor up = layer.parts().adapters.lora->up;
    if (layer.linear() != nullptr) {
      add_linear(layer.name(), spec, down, up);
      config_["fan_in_fan_out"] = config_["fan_in_fan_out"].get<bool>() || layer.is_transposed();
      return;
    }
    for (const std::string& name : lookup_names(layer)) {
      add_target(name, spec);
      add_tensor(child_name(name, "lora_embedding_A"), down);
      add_tensor(child_name(name, "lora_embedding_B"), up);
    }
    if (!layer.tied_output().empty() && spec.name == kLora) {  // In Python, the output layer is a module of its own.
      add_linear(layer.tied_output(), spec, up.t(), down.t());
    }
  }

  void add_saved_module(const std::string& name) { config_["modules_to_save"].push_back(name); }
  void add_tensor(const std::string& name, const at::Tensor& tensor) {
    tensors_.set(fmt::format("{}{}", kPeftPrefix, name), tensor);
  }

  void write(const std::filesystem::path& folder) const {
    save_safetensors(tensors_, folder / kPeftWeights, {{"format", "pt"}});
    write_text_file(folder / kPeftConfig, dump_json(config_, 2) + "\n");
  }

 private:
  void add_linear(const std::string& name, const AdapterSpec& spec, const at::Tensor& down, const at::Tensor& up) {
    add_target(name, spec);
    add_tensor(child_name(name, "lora_A.weight"), down);
    add_tensor(child_name(name, "lora_B.weight"), up);
  }

  void add_target(const std::string& name, const AdapterSpec& spec) {
    config_["target_modules"].push_back(name);
    if (spec.rank != usual_.rank) {
      config_["rank_pattern"][regex_for_only(name)] = spec.rank;
    }
    if (spec.alpha != usual_.alpha) {
      config_["alpha_pattern"][regex_for_only(name)] = alpha_to_json(spec.alpha);
    }
  }

  AdapterSpec usual_;
  nlohmann::json config_;
  TensorDict tensors_;
};

}  // namespace

void write_peft(const AdapterSet& set, const std::vector<Layer>& layers, const std::filesystem::path& folder,
                const SaveAdaptersOptions& options) {
  PeftFiles files(set, options);
  for (const auto& [layer, spec] : set.entries) {
    files.add_lora(layer, spec);
  }
  for (const std::string& name : set.modules_to_save) {
    files.add_saved_module(name);
  }
  for (const auto& [name, tensor] : set.tensors) {
    if (lies_within(name, set.modules_to_save)) {
      files.add_tensor(name, tensor);
    }
  }
  for (const Layer& layer : layers) {
    std::vector<std::string> tied = lookup_names(layer);
    tied.push_back(layer.tied_output());
    for (const std::string& name : tied) {  // peft unties what it saves.
      if (!name.empty() && name != layer.name() && lies_within(layer.name(), set.modules_to_save)) {
        files.add_saved_module(name);
        files.add_tensor(child_name(name, "weight"), layer.parts().weight);
      }
    }
  }
  files.write(folder);
}

}  // namespace stoker::detail
