#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <stoker/models/tokenizer.h>

#include "models/tokenizer/pipeline.h"

namespace stoker::models {

/// Gives chat templates and GGUF files what they need from inside a `Tokenizer`.
struct TokenizerParts {
  std::shared_ptr<const tokenization::Pipeline> pipeline;
  /// This is tokenizer.json as text, which takes a fraction of the memory.
  std::shared_ptr<const std::string> document;
  nlohmann::json config;

  static const TokenizerParts& of(const Tokenizer& tokenizer);
  /// Returns the chat template of that name, or else the default one. It is empty if there is none.
  std::string chat_template(std::string_view name = "default") const;
};

/// Throws a `DataError` that says where the text is not UTF-8.
void check_is_utf8(std::string_view text);

}  // namespace stoker::models
