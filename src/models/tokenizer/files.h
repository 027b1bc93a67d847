#pragma once

#include <filesystem>
#include <string>

#include <nlohmann/json.hpp>

#include <stoker/core/model_source.h>

namespace stoker::models::tokenization {

inline constexpr const char* kDocumentFile = "tokenizer.json";
inline constexpr const char* kConfigFile = "tokenizer_config.json";
inline constexpr const char* kSpieceFile = "spiece.model";
inline constexpr const char* kChatTemplateFile = "chat_template.jinja";
// These name the first two files as `Part`s.
inline constexpr const char* kDocumentName = "file tokenizer.json";
inline constexpr const char* kConfigName = "file tokenizer_config.json";

/// Holds a tokenizer's files, converted to the current format.
struct TokenizerFiles {
  /// This is tokenizer.json, with the model's "type" filled in.
  nlohmann::json document;
  /// This is tokenizer_config.json, with what older releases kept in special_tokens_map.json and added_tokens.json,
  /// and with chat_template.jinja.
  nlohmann::json config;
};

/// Reads from a folder, or else from `source`, which may be null.
TokenizerFiles read_tokenizer_files(const std::string& folder_or_name, ModelSource* source);

}  // namespace stoker::models::tokenization
