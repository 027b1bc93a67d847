#include "models/pretrained_loader.h"

#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "pretrained/model_saving.h"

namespace stoker::models {
namespace {

void check_model_type(const nlohmann::json& config, std::string_view expected, const std::string& model) {
  const nlohmann::json classes = config.value("architectures", nlohmann::json());
  const std::string saved_class = classes.is_array() && !classes.empty() ? as_plain_text(classes.front()) : "";
  // The oldest files name only their class.
  const bool is_untyped = !config.contains("model_type");
  const std::string type = is_untyped ? "" : as_plain_text(config["model_type"]);
  if (is_untyped ? to_lower(saved_class).starts_with(expected)
                 : type == expected || type == kCompactTypePrefix + std::string(expected)) {
    return;
  }
  throw ModelError(fmt::format(
      "'{}' has {}{}, but '{}' is needed here; Stoker has 'bert' for classification, 'gpt2' for language modelling, "
      "'t5' for text to text and 'next_item' for recommendation",
      model, is_untyped ? "no model_type" : fmt::format("the architecture '{}'", shorten(type)),
      saved_class.empty() ? "" : fmt::format(" ({})", shorten(saved_class)), expected));
}

}  // namespace

PretrainedLoader::PretrainedLoader(const std::string& folder_or_name, std::string_view model_type,
                                   PretrainedOptions given)
    : ModelLoader(folder_or_name, std::move(given)) {
  check_model_type(config(), model_type, files().name());
}

GenerationConfig PretrainedLoader::read_generation_config() const {
  const std::optional<nlohmann::json> file = files().read_object(kGenerationConfigFile);
  GenerationConfig generation;
  try {
    generation = GenerationConfig::from_json(file.value_or(unread_config().json()));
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
  if (options().load_tokenizer && (files().has("tokenizer.json") || files().has("spiece.model"))) {
    try {
      model.set_tokenizer(Tokenizer::from_pretrained(files().name(), {.source = options().source}));
    } catch (const IoError&) {
      rethrow_as<IoError>("loading the model's tokenizer, which load_tokenizer = false leaves out");
    }
  }
}

void PretrainedLoader::warn_of_missing_rows(const TokenRange& range) const {
  if (const std::optional<std::string> mismatch = range.mismatch()) {
    options().logger.warn(fmt::format("'{}': {}", files().name(), *mismatch));
  }
}

}  // namespace stoker::models
