#pragma once

#include <cstdint>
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

  bool is_on() const { return kind != "none"; }
  /// `model` is the `--model` that the adapters are for.
  void check(const std::string& model, const stoker::TrainingArguments& args) const;
  /// Freezes all but the adapters and the modules in `trained_whole`.
  void add_to(torch::nn::Module& module, int64_t seed, const std::vector<std::string>& trained_whole = {}) const;
};

/// Returns the metrics "parameters" and "trainable_parameters".
stoker::Metrics count_parameters(const torch::nn::Module& module);

}  // namespace app
