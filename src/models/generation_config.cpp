#include "models/generation_config.h"

#include "pretrained/config_reader.h"

namespace stoker::models {
namespace {

template <class Options, class Visit>
void visit_search_options(Options& options, const Visit& visit) {
  visit("max_length", options.max_length);
  visit("max_new_tokens", options.max_new_tokens);
  visit("min_new_tokens", options.min_new_tokens);
  visit("num_beams", options.num_beams);
  visit("length_penalty", options.length_penalty);
  visit("early_stopping", options.early_stopping);
  visit("do_sample", options.do_sample);
  visit("temperature", options.temperature);
  visit("top_k", options.top_k);
  visit("top_p", options.top_p);
  visit("no_repeat_ngram_size", options.no_repeat_ngram_size);
  visit("repetition_penalty", options.repetition_penalty);
}

}  // namespace

std::vector<int64_t> end_tokens(const GenerationOptions& options) {
  std::vector<int64_t> ids = options.other_eos_token_ids;
  if (const int64_t first = options.eos_token_id.value_or(-1); first >= 0) {
    ids.insert(ids.begin(), first);
  }
  return ids;
}

void set_end_tokens(GenerationOptions& options, const std::vector<int64_t>& ids) {
  options.eos_token_id = ids.empty() ? std::nullopt : std::optional(ids.front());
  options.other_eos_token_ids.assign(ids.begin() + (ids.empty() ? 0 : 1), ids.end());
}

GenerationConfig GenerationConfig::from_json(const nlohmann::json& json, bool continues_prompt) {
  ConfigReader reader(json);
  // With the first, `transformers` would take the file for a copy of config.json.
  for (const char* name : {"_from_model_config", "transformers_version", "decoder_start_token_id"}) {
    reader.find(name);
  }
  GenerationOptions options;
  visit_search_options(options, [&](const std::string& name, auto& value) {
    if (name != "early_stopping" || json.value(name, nlohmann::json()) != "never") {
      reader.read(name, value);
    }
  });
  std::optional<int64_t> min_length;
  if (!continues_prompt) {
    reader.read("min_length", min_length);
  }
  if (!options.min_new_tokens && min_length > 1) {
    options.min_new_tokens = min_length.value_or(1) - 1;
  }
  set_end_tokens(options, reader.token_ids("eos_token_id"));
  options.pad_token_id = reader.token_id("pad_token_id");
  return {.options = options, .other = reader.unread()};
}

JsonObject GenerationConfig::to_json() const {
  nlohmann::json json = other.json();
  const auto write = [&](const char* name, const auto& value) {
    if (value) {
      json[name] = *value;
    }
  };
  visit_search_options(options, write);
  write("eos_token_id", options.eos_token_id);
  if (!options.other_eos_token_ids.empty()) {
    json["eos_token_id"] = end_tokens(options);
  }
  write("pad_token_id", options.pad_token_id);
  return JsonObject::from_json(std::move(json));
}

std::vector<std::string> GenerationConfig::unapplied() const {
  // Each is listed with the value at which it does nothing.
  const nlohmann::json unsupported = {{"bad_words_ids", nullptr},
                                      {"begin_suppress_tokens", nullptr},
                                      {"early_stopping", nullptr},
                                      {"encoder_no_repeat_ngram_size", 0},
                                      {"encoder_repetition_penalty", 1},
                                      {"epsilon_cutoff", 0},
                                      {"eta_cutoff", 0},
                                      {"exponential_decay_length_penalty", nullptr},
                                      {"forced_bos_token_id", nullptr},
                                      {"forced_eos_token_id", nullptr},
                                      {"min_length", 0},
                                      {"min_p", 0},
                                      {"num_beam_groups", 1},
                                      {"num_return_sequences", 1},
                                      {"penalty_alpha", 0},
                                      {"sequence_bias", nullptr},
                                      {"stop_strings", nullptr},
                                      {"suppress_tokens", nullptr},
                                      {"typical_p", 1}};
  std::vector<std::string> names;
  for (const auto& item : other.json().items()) {
    if (unsupported.contains(item.key()) && !item.value().empty() && item.value() != unsupported[item.key()]) {
      names.push_back(item.key());
    }
  }
  return names;
}

}  // namespace stoker::models
