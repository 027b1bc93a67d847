#include "models/tokenizer/files.h"

#include <stoker/core/error.h>
#include <stoker/io/text_file.h>

#include "core/rethrow.h"
#include "models/tokenizer/part.h"

namespace stoker::models::tokenization {
namespace {

using nlohmann::json;

std::optional<json> read_json_file(const std::optional<std::filesystem::path>& path) {
  if (!path) {
    return std::nullopt;
  }
  const std::string text = read_text_file(*path);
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

/// added_tokens.json, as "added_tokens_decoder". Those that tokenizer.json has keep their options from there.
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
  std::error_code unknown;
  const bool is_folder = std::filesystem::is_directory(folder_or_name, unknown);
  if (!is_folder && std::filesystem::is_regular_file(folder_or_name, unknown)) {
    throw IoError("it is a file; give the folder that holds tokenizer.json");
  }
  if (!is_folder && source == nullptr) {
    throw IoError("there is no such folder; to load a model by its name, give a ModelSource");
  }
  const auto read = [&](const std::string& name) {
    if (!is_folder) {
      return read_json_file(source->find(folder_or_name, name));
    }
    const std::filesystem::path path = std::filesystem::path(folder_or_name) / name;
    // A broken link, as in a copy of a cache's folder, is an error and not an absent file.
    const bool is_there = std::filesystem::exists(std::filesystem::symlink_status(path, unknown));
    return read_json_file(is_there ? std::optional(path) : std::nullopt);
  };

  std::optional<json> document = read(kDocumentFile);
  if (!document) {
    throw IoError(
        "it has no tokenizer.json; Python's AutoTokenizer.from_pretrained(...).save_pretrained(...) writes one");
  }
  TokenizerFiles files{.document = std::move(*document), .config = read(kConfigFile).value_or(json::object())};
  name_model_type(files.document["model"]);
  if (!files.config.contains("added_tokens_decoder")) {
    files.config.update(read("special_tokens_map.json").value_or(json::object()));
    files.config["added_tokens_decoder"] =
        legacy_added_tokens(read("added_tokens.json").value_or(json::object()), Part(files.document, kDocumentName));
  }
  return files;
}

}  // namespace stoker::models::tokenization
