#include "common/fine_tuning.h"

#include <filesystem>

#include <fmt/format.h>
#include <torch/nn/module.h>

#include <stoker/core/error.h>

#include "common/checks.h"

namespace app {

void check_keeps_base_model(const std::string& model, const stoker::TrainingArguments& args) {
  if (std::error_code absent; std::filesystem::equivalent(model, args.output_dir, absent)) {
    throw stoker::ArgumentError(
        "the run would overwrite the --model that its adapters need; give another --output_dir");
  }
}

void AdapterFlags::check(const std::string& model, const stoker::TrainingArguments& args) const {
  if (kind != "none" && kind != "lora" && kind != "bottleneck") {
    throw stoker::ArgumentError(fmt::format("--adapter must be none, lora or bottleneck, but is '{}'", kind));
  }
  check_at_least("--adapter_rank", rank, 1);
  if (is_on()) {
    check_keeps_base_model(model, args);
  }
}

void AdapterFlags::add_to(torch::nn::Module& module, int64_t seed,
                          const std::vector<std::string>& trained_whole) const {
  if (kind == "lora") {
    stoker::add_lora(module, {.targets = targets,
                              .rank = rank,
                              .alpha = alpha.value_or(static_cast<double>(rank)),
                              .modules_to_save = trained_whole,
                              .seed = seed});
  } else if (kind == "bottleneck") {
    stoker::add_bottleneck(module, {.targets = targets, .rank = rank, .modules_to_save = trained_whole, .seed = seed});
  }
}

stoker::Metrics count_parameters(const torch::nn::Module& module) {
  stoker::Metrics counts;
  for (const at::Tensor& parameter : module.parameters()) {
    counts["parameters"] += static_cast<double>(parameter.numel());
    counts["trainable_parameters"] += static_cast<double>(parameter.requires_grad() ? parameter.numel() : 0);
  }
  return counts;
}

}  // namespace app
