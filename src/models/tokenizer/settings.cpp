#include "models/tokenizer/settings.h"

#include <algorithm>

#include "core/messages/range.h"
#include "models/tokenizer/special_tokens.h"
#include "models/tokenizer/t5_files.h"

namespace stoker::models::tokenization {
namespace {

using nlohmann::json;

constexpr const char* kLlamaClass = "LlamaTokenizer";

std::string class_name(const Part& config) {
  const std::string name = config.find<std::string>("tokenizer_class").value_or("");
  return name.substr(0, name.size() - (name.ends_with("Fast") ? 4 : 0));
}

/// Returns whether Python takes tokenizer.json as it is.
bool has_generic_class(const Part& config) {
  return class_name(config) == "PreTrainedTokenizer" || class_name(config) == "TokenizersBackend";
}

/// Reconciles an option that both files hold. The config's value wins where it has one.
void share_option(json& config, const char* config_key, json& part, const char* type, const char* key) {
  if (!part.is_object() || Part(part, type)["type"] != type) {
    return;
  }
  if (config.contains(config_key)) {
    const std::optional<bool> value = Part(config, kConfigName).find<bool>(config_key);
    if (value) {
      part[key] = *value;
    } else if (std::string_view(key) == "strip_accents") {
      part[key] = nullptr;  // For this option, null means "as lowercase".
    }
  }
  config[config_key] = part[key];
}

/// Python's LlamaTokenizer takes only the vocabulary from its files. Without "legacy", a text that follows an added
/// token gets no space in front.
void impose_llama_stages(TokenizerFiles& files) {
  const Part config(files.config, kConfigName);
  const bool adds_space = config.flag("add_prefix_space", true);
  const char* const scheme = config.flag("legacy", false) ? "always" : "first";
  files.document["normalizer"] = nullptr;
  files.document["pre_tokenizer"] = {{"type", "Metaspace"},
                                     {"replacement", kWordMark},
                                     {"prepend_scheme", adds_space ? scheme : "never"},
                                     {"split", false}};
  files.document["decoder"] = {
      {"type", "Sequence"},
      {"decoders", json::array({{{"type", "Replace"}, {"pattern", {{"String", kWordMark}}}, {"content", " "}},
                                {{"type", "ByteFallback"}},
                                {{"type", "Fuse"}},
                                {{"type", "Strip"}, {"content", " "}, {"start", adds_space ? 1 : 0}, {"stop", 0}}})}};
}

/// A few models name a class that would drop stages which they were trained with, as SmolLM2 would lose its digits.
bool class_would_drop_stages(const Part& config, const Part& document) {
  const json& stage = document["pre_tokenizer"];
  const json type = stage.is_object() ? Part(stage, "pre-tokenizer")["type"] : json();
  return (class_name(config) == "GPT2Tokenizer" && type == "Sequence") ||
         (class_name(config) == kLlamaClass && type != "Metaspace");
}

/// `transformers` pads and truncates as each call asks, and keeps only the sides and the pad token of these two.
void take_over_padding_and_truncation(TokenizerFiles& files) {
  const Part document(files.document, kDocumentName);
  const Part padding(document.object("padding"), "padding");
  padding.allow_only({"strategy", "direction", "pad_to_multiple_of", "pad_id", "pad_type_id", "pad_token"});
  padding.require("pad_type_id", 0);
  const Part truncation(document.object("truncation"), "truncation");
  truncation.allow_only({"max_length", "strategy", "stride", "direction"});
  for (const auto& [key, value] :
       {std::pair("pad_token", padding["pad_token"]), std::pair("padding_side", padding["direction"]),
        std::pair("truncation_side", truncation["direction"])}) {
    if (!value.is_null()) {
      files.config.emplace(key, value);
    }
  }
  files.document["padding"] = nullptr;
  files.document["truncation"] = nullptr;
}

bool settle_side(json& config, const char* key) {
  const Part part(config, kConfigName);
  const bool is_left = !part[key].is_null() && read_choice(part[key], part.describe(key), {"right", "left"}) == 1;
  config[key] = is_left ? "left" : "right";
  return is_left;
}

std::optional<int64_t> read_max_length(const Part& config) {
  const char* const key = config["model_max_length"].is_null() ? "max_len" : "model_max_length";
  // `transformers` writes 1e30 for no limit.
  const bool has_limit = config.find<double>(key).value_or(INT32_MAX) < INT32_MAX;
  return has_limit ? std::optional(Range::at_least(1).check(config.describe(key), config.get<int64_t>(key)))
                   : std::nullopt;
}

}  // namespace

Settings settle(TokenizerFiles& files) {
  const Part document(files.document, kDocumentName);
  document.allow_only({"version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer", "model",
                       "post_processor", "decoder"});
  document.require("version", "1.0");
  const Part config(files.config, kConfigName);
  config.require("auto_map", json::object());
  config.require("split_special_tokens", false);
  config.require("clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output", false);

  if (class_name(config).empty() && has_t5_sentinels(files)) {
    files.config["tokenizer_class"] = kT5Class;
  }
  if (class_name(config) == kT5Class) {
    impose_t5_stages(files);
  } else if (!has_generic_class(config)) {
    if (class_name(config) == kLlamaClass && Part(document["model"], "model").flag("byte_fallback", false)) {
      impose_llama_stages(files);
    } else if (class_name(config) == "Qwen2Tokenizer") {
      files.config.emplace("bos_token", nullptr);
      files.config.emplace("pad_token", "<|endoftext|>");
    }
    name_usual_special_tokens(files);
    json& normalizer = files.document["normalizer"];
    share_option(files.config, "do_lower_case", normalizer, "BertNormalizer", "lowercase");
    share_option(files.config, "strip_accents", normalizer, "BertNormalizer", "strip_accents");
    share_option(files.config, "tokenize_chinese_chars", normalizer, "BertNormalizer", "handle_chinese_chars");
    share_option(files.config, "add_prefix_space", files.document["pre_tokenizer"], "ByteLevel", "add_prefix_space");
    share_option(files.config, "add_prefix_space", files.document["post_processor"], "RobertaProcessing",
                 "add_prefix_space");
  }
  take_over_padding_and_truncation(files);
  return {.model_max_length = read_max_length(config),
          .pads_left = settle_side(files.config, "padding_side"),
          .truncates_left = settle_side(files.config, "truncation_side"),
          .closes_up_spaces =
              config.flag("clean_up_tokenization_spaces", false) && files.document["model"]["type"] != "BPE"};
}

void check_class(const TokenizerFiles& files) {
  const Part config(files.config, kConfigName);
  const std::string name = class_name(config);
  const std::vector<std::string> known = {
      "BartTokenizer",  "BertTokenizer",  "DistilBertTokenizer", "ElectraTokenizer", "GPT2Tokenizer",      kLlamaClass,
      "MPNetTokenizer", "Qwen2Tokenizer", "RobertaTokenizer",    kT5Class,           "XLMRobertaTokenizer"};
  if (!name.empty() && !has_generic_class(config) && std::ranges::find(known, name) == known.end()) {
    refuse_type("tokenizer_class", name, known);
  }
}

void make_self_contained(TokenizerFiles& files, const Pipeline& pipeline) {
  json& list = files.document["added_tokens"] = json::array();
  json& by_id = files.config["added_tokens_decoder"] = json::object();
  for (const auto& [id, token] : pipeline.added_tokens()) {
    by_id[std::to_string(id)] = token.to_json();
    list.emplace_back(token.to_json())["id"] = id;
  }
  for (json& value : files.config) {
    if (value.is_object() && value.contains("content")) {
      value = json(value["content"]);  // Its options are with the added tokens.
    }
  }
  // These are paths on the machine that saved the files.
  for (const char* key : {"name_or_path", "tokenizer_file", "special_tokens_map_file", "vocab_file", "merges_file"}) {
    files.config.erase(key);
  }
  if (files.config["tokenizer_class"].is_null() ||
      class_would_drop_stages(Part(files.config, kConfigName), Part(files.document, kDocumentName))) {
    files.config["tokenizer_class"] = "PreTrainedTokenizerFast";
    json inputs = json::array({"input_ids", "attention_mask"});
    if (files.document["model"]["type"] == "WordPiece") {
      inputs.push_back("token_type_ids");
    }
    files.config.emplace("model_input_names", inputs);
  }
}

}  // namespace stoker::models::tokenization
