#pragma once

#include <string_view>

#include <nlohmann/json.hpp>

// Python's tokenizer classes can do without tokenizer.json, since they know their own stages. These return the document
// that it would hold, and throw an `ArgumentError`.

namespace stoker::models::tokenization {

/// Takes the text of BERT's vocab.txt.
nlohmann::json word_piece_document(std::string_view vocabulary, const nlohmann::json& config);
/// Takes the vocab.json and the text of merges.txt that GPT-2, RoBERTa and Qwen have.
nlohmann::json byte_level_document(nlohmann::json vocabulary, std::string_view merges, const nlohmann::json& config);

/// This pattern cuts Qwen's words. Llama 3's differs only in that it keeps up to three digits together.
inline constexpr std::string_view kQwenPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

}  // namespace stoker::models::tokenization
