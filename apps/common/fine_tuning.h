#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <stoker/core/metrics.h>
#include <stoker/core/training_arguments.h>
#include <stoker/nn/adapters.h>

namespace app {

/// Holds `--adapter` and `--adapter_rank`.
struct AdapterFlags {
  std::string kind = "none";
  int64_t rank = 16;
  std::vector<std::string> targets{};
  /// The default is the rank.
  std::optional<double> alpha{};

  bool is_on() const { return kind != "none"; }
  /// `model` is the `--model` that the adapters are for.
  void check(const std::string& model, const stoker::TrainingArguments& args) const;
  /// Freezes all but the adapters and the modules in `trained_whole`.
  void add_to(torch::nn::Module& module, int64_t seed, const std::vector<std::string>& trained_whole = {}) const;
};

/// Returns the metrics "parameters" and "trainable_parameters".
stoker::Metrics count_parameters(const torch::nn::Module& module);

/// Refuses a run with adapters whose output_dir is the folder of its base model.
void check_keeps_base_model(const std::string& model, const stoker::TrainingArguments& args);

}  // namespace app
