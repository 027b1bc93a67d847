#pragma once

#include <filesystem>
#include <string>

#include <nlohmann/json.hpp>

#include <stoker/core/model_source.h>

namespace stoker::models::tokenization {

inline constexpr const char* kDocumentFile = "tokenizer.json";
inline constexpr const char* kConfigFile = "tokenizer_config.json";
inline constexpr const char* kSpieceFile = "spiece.model";
// The first two's names as `Part`s.
inline constexpr const char* kDocumentName = "file tokenizer.json";
inline constexpr const char* kConfigName = "file tokenizer_config.json";

/// A tokenizer's files, in today's form.
struct TokenizerFiles {
  /// tokenizer.json, whose model has its "type".
  nlohmann::json document;
  /// tokenizer_config.json, with what older releases kept in special_tokens_map.json and added_tokens.json.
  nlohmann::json config;
};

/// From a folder, or else from `source`, which may be null.
TokenizerFiles read_tokenizer_files(const std::string& folder_or_name, ModelSource* source);

}  // namespace stoker::models::tokenization
