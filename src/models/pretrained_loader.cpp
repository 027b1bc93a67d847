#include "models/pretrained_loader.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>

#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "pretrained/model_saving.h"

namespace stoker::models {

std::string find_model_type(const nlohmann::json& config, const std::vector<std::string>& known,
                            const std::string& model) {
  const nlohmann::json classes = config.value("architectures", nlohmann::json());
  const std::string saved_class = classes.is_array() && !classes.empty() ? as_plain_text(classes.front()) : "";
  // The oldest files name only their class.
  const bool is_untyped = !config.contains("model_type");
  const std::string type = is_untyped ? "" : as_plain_text(config["model_type"]);
  for (const std::string& each : known) {
    if (is_untyped ? to_lower(saved_class).starts_with(each) : type == each || type == kCompactTypePrefix + each) {
      return each;
    }
  }
  throw ModelError(
      fmt::format("'{}' has {}{}, but '{}' is needed here; any other PyTorch model can be exported with stoker_export",
                  model, is_untyped ? "no model_type" : fmt::format("the architecture '{}'", shorten(type)),
                  saved_class.empty() ? "" : fmt::format(" ({})", shorten(saved_class)), fmt::join(known, "' or '")));
}

PretrainedLoader::PretrainedLoader(const std::string& folder_or_name, const std::vector<std::string>& model_types,
                                   PretrainedOptions given)
    : ModelLoader(folder_or_name, std::move(given)),
      model_type_(find_model_type(config(), model_types, files().name())) {}

GenerationConfig PretrainedLoader::read_generation_config(bool continues_prompt) const {
  const std::optional<nlohmann::json> file = files().read_object(kGenerationConfigFile);
  GenerationConfig generation;
  try {
    generation = GenerationConfig::from_json(file.value_or(unread_config().json()), continues_prompt);
  } catch (const ArgumentError&) {
    rethrow_as<ModelError>(
        fmt::format("reading the {} of '{}'", file ? kGenerationConfigFile : "config.json", files().name()));
  }
  if (const std::vector<std::string> names = generation.unapplied(); !names.empty()) {
    options().logger.warn(fmt::format("'{}' has settings for generation that Stoker does not apply: {}", files().name(),
                                      join_first(names)));
  }
  return file ? generation : GenerationConfig{.options = generation.options};
}

void PretrainedLoader::fill(PretrainedModel& model, const TensorDict& weights, double initializer_range) const {
  model.report_ = load(model, weights, initializer_range);
  model.other_config_ = unread_config();
  constexpr std::array kTokenizerFiles = {"tokenizer.json", "spiece.model", "vocab.txt", "merges.txt"};
  if (options().load_tokenizer &&
      std::ranges::any_of(kTokenizerFiles, [&](const char* name) { return files().has(name); })) {
    try {
      model.set_tokenizer(Tokenizer::from_pretrained(files().name(), {.source = options().source}));
    } catch (const IoError& error) {
      if (files().has("tokenizer.json") || files().has("spiece.model")) {
        rethrow_as<IoError>("loading the model's tokenizer, which load_tokenizer = false leaves out");
      }
      // A bare vocabulary often belongs to a tokenizer that exists only in Python.
      options().logger.warn(fmt::format("the model is loaded without a tokenizer: {}", error.what()));
    }
  }
}

void PretrainedLoader::warn_of_missing_rows(const TokenRange& range) const {
  if (const std::optional<std::string> mismatch = range.mismatch()) {
    options().logger.warn(fmt::format("'{}': {}", files().name(), *mismatch));
  }
}

void PretrainedLoader::fold_tied_head(TensorDict& weights, const std::string& embedding) const {
  const std::string head = "lm_head.weight";
  if (!weights.contains(head)) {
    return;
  }
  if (!weights.contains(embedding)) {
    weights.set(embedding, at::Tensor(weights[head]));
  } else if (!values_of(weights, embedding).equal(values_of(weights, head).to(weights[embedding].scalar_type()))) {
    throw ModelError(
        fmt::format("'{}' has an lm_head that is not tied to its embedding, which is not supported", files().name()));
  }
  weights.erase(head);
}

}  // namespace stoker::models
