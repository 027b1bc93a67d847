#include "models/tokenizer/files.h"

#include <functional>

#include <stoker/core/error.h>

#include "core/messages/rethrow.h"
#include "io/files/file.h"
#include "io/files/size_limits.h"
#include "models/tokenizer/part.h"
#include "models/tokenizer/t5_files.h"
#include "models/tokenizer/vocabulary_files.h"

namespace stoker::models::tokenization {
namespace {

using nlohmann::json;

std::optional<json> read_json_file(const std::optional<std::filesystem::path>& path) {
  if (!path) {
    return std::nullopt;
  }
  const std::string text = InputFile(*path).read_rest(kMaxSettingsBytes);
  try {
    json object = parse_json(text);
    if (!object.is_object()) {
      throw ArgumentError(
          fmt::format("it must hold a JSON object, but its JSON is of the type {}", object.type_name()));
    }
    return object;
  } catch (const ArgumentError&) {
    rethrow_as<IoError>(fmt::format("reading '{}'", path->string()));
  }
}

/// Returns what tokenizer.json would hold. It names the class in `config`.
json convert_spiece_file(const std::filesystem::path& path, json& config) {
  const std::string name = Part(config, kConfigName).find<std::string>("tokenizer_class").value_or(kT5Class);
  if (!name.starts_with(kT5Class)) {
    refuse_type("tokenizer_class for a spiece.model", name, {kT5Class});
  }
  config["tokenizer_class"] = name;
  try {
    return t5_document(read_spiece_model(InputFile(path).read_rest(kMaxSettingsBytes)), config);
  } catch (const ArgumentError&) {
    rethrow_as<IoError>(fmt::format("reading '{}'", to_utf8(path)));
  }
}

using FindFile = std::function<std::optional<std::filesystem::path>(const std::string& name)>;

/// Returns what tokenizer.json would hold.
json convert_other_files(const FindFile& find, json& config) {
  if (const auto spiece = find(kSpieceFile)) {
    return convert_spiece_file(*spiece, config);
  }
  if (const auto words = find("vocab.txt")) {
    return word_piece_document(read_text_file(*words, kMaxSettingsBytes), config);
  }
  if (std::optional<json> vocabulary = read_json_file(find("vocab.json"))) {
    if (const auto merges = find("merges.txt")) {
      return byte_level_document(*std::move(vocabulary), read_text_file(*merges, kMaxSettingsBytes), config);
    }
  }
  throw IoError(
      "it has no tokenizer.json, spiece.model, vocab.txt, or vocab.json with merges.txt; Python's "
      "AutoTokenizer.from_pretrained(...).save_pretrained(...) writes the first");
}

/// Older files leave the type to be told from the fields.
void name_model_type(json& model) {
  const Part part(model, "model");
  if (!part["type"].is_null()) {
    return;
  }
  if (model.contains("merges")) {
    model["type"] = "BPE";
  } else if (part["vocab"].is_array()) {
    model["type"] = "Unigram";
  } else {
    model["type"] = model.contains("max_input_chars_per_word") ? "WordPiece" : "WordLevel";
  }
}

/// Converts added_tokens.json to "added_tokens_decoder". Tokens that tokenizer.json also has keep their options from
/// there.
json legacy_added_tokens(json ids, const Part& document) {
  for (const json& token : document.list("added_tokens")) {
    ids.erase(Part(token, "added token").get<std::string>("content"));
  }
  json tokens = json::object();
  for (const auto& item : ids.items()) {
    tokens[as_plain_text(item.value())] = item.key();
  }
  return tokens;
}

}  // namespace

TokenizerFiles read_tokenizer_files(const std::string& folder_or_name, ModelSource* source) {
  const bool is_local = is_folder(folder_or_name);
  if (is_file(folder_or_name)) {
    throw IoError("it is a file; give the folder that holds tokenizer.json");
  }
  if (!is_local && source == nullptr) {
    throw IoError("there is no such folder; to load a model by its name, give a ModelSource");
  }
  const auto find = [&](const std::string& name) {
    if (!is_local) {
      return source->find(folder_or_name, name);
    }
    const std::filesystem::path path = std::filesystem::path(folder_or_name) / name;
    // A broken link, as in a copy of a cache's folder, is an error and not an absent file.
    std::error_code unknown;
    const bool is_there = std::filesystem::exists(std::filesystem::symlink_status(platform::extended(path), unknown));
    return is_there ? std::optional(path) : std::nullopt;
  };
  const auto read = [&](const std::string& name) { return read_json_file(find(name)); };

  std::optional<json> document = read(kDocumentFile);
  json config = read(kConfigFile).value_or(json::object());
  TokenizerFiles files{.document = document ? *std::move(document) : convert_other_files(find, config),
                       .config = std::move(config)};
  files.document.emplace("version", "1.0");
  name_model_type(files.document["model"]);
  if (!files.config.contains("added_tokens_decoder")) {
    files.config.update(read("special_tokens_map.json").value_or(json::object()));
    files.config["added_tokens_decoder"] =
        legacy_added_tokens(read("added_tokens.json").value_or(json::object()), Part(files.document, kDocumentName));
  }
  // Only a decoder has one, and asking for it costs a request.
  const json& model = files.document["model"];
  const bool may_chat =
      is_local || model.value("type", json()) == "BPE" || model.value("byte_fallback", json()) == true;
  if (const auto path = may_chat ? find(kChatTemplateFile) : std::nullopt) {
    json& templates = files.config["chat_template"] = read_text_file(*path, kMaxSettingsBytes);
    if (const auto for_tools = find("additional_chat_templates/tool_use.jinja")) {
      templates = json::array({{{"name", "default"}, {"template", templates}},
                               {{"name", "tool_use"}, {"template", read_text_file(*for_tools, kMaxSettingsBytes)}}});
    }
  }
  return files;
}

}  // namespace stoker::models::tokenization
