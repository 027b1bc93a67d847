#pragma once

#include <string>
#include <vector>

#include <stoker/core/json_object.h>
#include <stoker/eval/generation.h>

namespace stoker::models {

inline constexpr const char* kGenerationConfigFile = "generation_config.json";

std::vector<int64_t> end_tokens(const GenerationOptions& options);
void set_end_tokens(GenerationOptions& options, const std::vector<int64_t>& ids);

/// Represents a generation_config.json.
struct GenerationConfig {
  GenerationOptions options{};
  /// Keeps the entries that only Python reads, to save them again.
  JsonObject other{};

  /// Throws an `ArgumentError` that names the bad entry. `min_length` includes the prompt, so it is applied only for a
  /// decoder that starts from one token.
  static GenerationConfig from_json(const nlohmann::json& json, bool continues_prompt);
  JsonObject to_json() const;
  /// Lists the entries of `other` that make `transformers` generate different tokens from `generate`.
  std::vector<std::string> unapplied() const;
};

}  // namespace stoker::models
