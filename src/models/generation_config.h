#pragma once

#include <string>
#include <vector>

#include <stoker/core/json_object.h>
#include <stoker/eval/generation.h>

namespace stoker::models {

inline constexpr const char* kGenerationConfigFile = "generation_config.json";

/// The generation_config.json of a model whose decoder starts from one token.
struct GenerationConfig {
  GenerationOptions options{};
  /// Entries that only Python reads, kept to be saved again.
  JsonObject other{};

  /// Throws an `ArgumentError` that names the bad entry.
  static GenerationConfig from_json(const nlohmann::json& json);
  JsonObject to_json() const;
  /// Those of `other` that make `transformers` generate other tokens than `generate` does.
  std::vector<std::string> unapplied() const;
};

}  // namespace stoker::models
