#include "models/gguf/vocabulary.h"

#include <algorithm>
#include <map>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "models/generation_config.h"
#include "models/tokenizer/t5_files.h"
#include "models/tokenizer/tokenizer_parts.h"
#include "models/tokenizer/vocabulary_files.h"

namespace stoker::models {
namespace {

using nlohmann::json;
using tokenization::Part;
using tokenization::PieceType;

/// Spells the steps of a stage as one line, with the options that bear on the tokens.
std::string outline_of_stage(const json& stage, std::string_view steps_key) {
  if (stage.is_null()) {
    return "";
  }
  const Part part(stage, "stage");
  auto outline = part.get<std::string>("type");
  if (outline == "Sequence") {
    outline.clear();
    for (const json& step : part.list(steps_key)) {
      outline += (outline.empty() ? "" : ", ") + outline_of_stage(step, steps_key);
    }
  } else if (outline == "Split" && part["behavior"] == "Isolated" && !part.flag("invert", false)) {
    outline = as_plain_text(part["pattern"].front());
  } else if (outline == "ByteLevel") {
    outline.append(part.flag("use_regex", true) ? " words" : "")
        .append(part.flag("add_prefix_space", true) ? " after a space" : "");
  } else if (outline == "Digits") {
    outline += part.flag("individual_digits", false) ? "" : " in runs";
  }
  return outline;
}

/// llama.cpp reads no pattern from the file. It has its own, and picks one by a name.
std::string name_of_pre_tokenizer(const Part& document) {
  constexpr std::string_view kTekken =
      R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
      R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
      R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  std::string llama3(tokenization::kQwenPattern);
  tokenization::replace_each(llama3, R"(|\p{N}|)", R"(|\p{N}{1,3}|)");
  const auto then_bytes = [](std::string_view pattern) { return fmt::format("{}, ByteLevel", pattern); };
  const bool keeps_known_words = Part(document["model"], "model").flag("ignore_merges", false);
  const std::map<std::string, std::string> known = {{"ByteLevel words", "gpt-2"},
                                                    {"Digits, ByteLevel words", "smollm"},
                                                    {then_bytes(llama3), keeps_known_words ? "llama-bpe" : "smaug-bpe"},
                                                    {then_bytes(tokenization::kQwenPattern), "qwen2"},
                                                    {then_bytes(kTekken), "tekken"}};
  const std::string words = outline_of_stage(document["pre_tokenizer"], "pretokenizers");
  const std::string normalizer = outline_of_stage(document["normalizer"], "normalizers");
  if (!known.contains(words) || (!normalizer.empty() && normalizer != "NFC")) {
    throw ModelError(fmt::format(
        "GGUF can describe the tokenizers of GPT-2, SmolLM, Llama, Mistral and Qwen, but not one with the steps: {}",
        shorten(known.contains(words) ? normalizer : words)));
  }
  return known.at(words);
}

void add_byte_level_merges(const Part& document, GgufWriter& file) {
  std::vector<std::string> merges;
  for (const json& merge : Part(document["model"], "model").list("merges")) {
    const auto [left, right] = tokenization::read_merge(merge);
    merges.push_back(fmt::format("{} {}", left, right));
  }
  file.set_text("tokenizer.ggml.model", "gpt2");
  file.set_text("tokenizer.ggml.pre", name_of_pre_tokenizer(document));
  file.set_list("tokenizer.ggml.merges", merges);
}

/// SentencePiece merges the pair whose result has the best score, so a token's score is minus its first merge's rank.
void add_sentencepiece_scores(const Part& document, const Tokenizer& tokenizer, int64_t rows, GgufWriter& file) {
  const json& merges = Part(document["model"], "model").list("merges");
  std::vector<float> scores(static_cast<size_t>(rows), -static_cast<float>(merges.size()));
  for (float rank = 0; const json& merge : merges) {
    const auto [left, right] = tokenization::read_merge(merge);
    float& score = scores.at(static_cast<size_t>(tokenizer.token_to_id(left + right).value_or(0)));
    score = std::max(score, -rank++);
  }
  const std::vector<std::string> probe = tokenizer.encode("a", {.add_special_tokens = false}).tokens;
  file.set_text("tokenizer.ggml.model", "llama");
  file.set_list("tokenizer.ggml.scores", scores);
  file.set_flag("tokenizer.ggml.add_space_prefix",
                !probe.empty() && probe.front().starts_with(tokenization::kWordMark));
}

void add_tokens(const Tokenizer& tokenizer, int64_t rows, bool has_byte_tokens, GgufWriter& file) {
  const tokenization::Pipeline& pipeline = *TokenizerParts::of(tokenizer).pipeline;
  std::vector<std::string> tokens;
  std::vector<int32_t> types;  // GGUF numbers them as SentencePiece does.
  for (int64_t id = 0; id < rows; ++id) {
    const std::string* token = pipeline.vocabulary().token(id);
    PieceType type = token != nullptr ? PieceType::Normal : PieceType::Unused;
    tokens.push_back(token != nullptr ? *token : fmt::format("[PAD{}]", id));
    if (has_byte_tokens && id == tokenizer.special_ids().unk) {
      type = PieceType::Unknown;
    } else if (has_byte_tokens && tokens.back().size() == 6 && tokens.back().starts_with("<0x")) {
      type = PieceType::Byte;
    } else if (const auto added = pipeline.added_tokens().find(id); added != pipeline.added_tokens().end()) {
      type = added->second.special ? PieceType::Control : PieceType::UserDefined;
    }
    types.push_back(static_cast<int32_t>(type));
  }
  file.set_list("tokenizer.ggml.tokens", tokens);
  file.set_list("tokenizer.ggml.token_type", types);
}

void add_special_ids(const LlamaImpl& model, GgufWriter& file) {
  const SpecialIds& ids = model.tokenizer().special_ids();
  // A template prints the tokenizer's own end token, so that keeps the first place.
  std::vector<int64_t> ends = end_tokens(model.generation_defaults());
  if (ids.eos) {
    std::erase(ends, *ids.eos);
    ends.insert(ends.begin(), *ids.eos);
  }
  const auto end = [&](size_t index) { return index < ends.size() ? std::optional(ends[index]) : std::nullopt; };
  for (const auto& [name, id] : {std::pair("bos", ids.bos ? ids.bos : model.config().bos_token_id),
                                 std::pair("eos", end(0)), std::pair("eot", end(1)), std::pair("eom", end(2)),
                                 std::pair("unknown", ids.unk), std::pair("padding", ids.pad)}) {
    if (id) {
      file.set_count(fmt::format("tokenizer.ggml.{}_token_id", name), *id);
    }
  }
  const tokenization::Layout& layout = TokenizerParts::of(model.tokenizer()).pipeline->post_processor().single;
  file.set_flag("tokenizer.ggml.add_bos_token", !layout.front().text);
  file.set_flag("tokenizer.ggml.add_eos_token", !layout.back().text);
}

}  // namespace

void add_gguf_tokenizer(const LlamaImpl& model, GgufWriter& file) {
  const Tokenizer& tokenizer = model.tokenizer();
  const int64_t rows = model.config().vocab_size;
  if (tokenizer.vocab_size() > rows) {
    throw ModelError(
        fmt::format("GGUF needs an embedding for each of the tokenizer's {} tokens, but there are {}; resize it",
                    tokenizer.vocab_size(), rows));
  }
  const json parsed = json::parse(*TokenizerParts::of(tokenizer).document);
  const Part document(parsed, tokenization::kDocumentName);
  const Part kind(document["model"], "model");
  if (kind["type"] != "BPE") {
    throw ModelError(
        fmt::format("GGUF is written only with a BPE tokenizer, and this one is {}", as_plain_text(kind["type"])));
  }
  const bool has_byte_tokens = kind.flag("byte_fallback", false) && tokenizer.token_to_id("<0x0A>");
  if (has_byte_tokens) {
    add_sentencepiece_scores(document, tokenizer, rows, file);
  } else {
    add_byte_level_merges(document, file);
  }
  add_tokens(tokenizer, rows, has_byte_tokens, file);
  add_special_ids(model, file);
  if (const std::string source = tokenizer.chat_template(); !source.empty()) {
    file.set_text("tokenizer.chat_template", source);
  }
}

}  // namespace stoker::models
