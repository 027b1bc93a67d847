#include "models/llama/config.h"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "pretrained/weight_limit.h"

namespace stoker::models {
namespace {

constexpr const char* kFullAttention = "full_attention";
constexpr const char* kSlidingAttention = "sliding_attention";
constexpr double kMostLayers = 1e4;

bool is_qwen(const LlamaConfig& config) {
  return config.model_type.starts_with("qwen");
}

template <class Config, class Visit>
void visit_common_entries(Config& config, const Visit& visit) {
  visit("vocab_size", config.vocab_size);
  visit("hidden_size", config.hidden_size);
  visit("intermediate_size", config.intermediate_size);
  visit("num_hidden_layers", config.num_hidden_layers);
  visit("num_attention_heads", config.num_attention_heads);
  visit("hidden_act", config.hidden_act);
  visit("max_position_embeddings", config.max_position_embeddings);
  visit("initializer_range", config.initializer_range);
  visit("rms_norm_eps", config.rms_norm_eps);
  visit("attention_dropout", config.attention_dropout);
  visit("tie_word_embeddings", config.tie_word_embeddings);
  visit("rope_theta", config.rope_theta);
  if (config.model_type == "llama" || config.model_type == "qwen3") {
    visit("attention_bias", config.attention_bias);
  }
  if (config.model_type == "llama") {
    visit("mlp_bias", config.mlp_bias);
  }
}

/// Returns what `transformers` takes for the entries that a file leaves out.
LlamaConfig defaults_of_type(const std::string& model_type) {
  if (model_type == "llama") {
    return {.bos_token_id = 1, .eos_token_id = {2}};
  }
  if (model_type == "mistral") {
    return {.model_type = model_type,
            .intermediate_size = 14336,
            .num_key_value_heads = 8,
            .max_position_embeddings = 131072,
            .sliding_window = 4096,
            .bos_token_id = 1,
            .eos_token_id = {2}};
  }
  return {.model_type = model_type,
          .vocab_size = 151936,
          .intermediate_size = 22016,
          .num_key_value_heads = 32,
          .head_dim = model_type == "qwen3" ? std::optional<int64_t>(128) : std::nullopt,
          .max_position_embeddings = 32768,
          .sliding_window = 4096};
}

/// Version 5 of `transformers` keeps the base and the scaling together, under "rope_parameters".
void read_rope_entries(ConfigReader& reader, LlamaConfig& config) {
  reader.require("partial_rotary_factor", 1);
  std::optional<JsonObject> parameters;
  std::optional<JsonObject> older;
  reader.read("rope_parameters", parameters);
  reader.read("rope_scaling", older);
  config.rope_theta =
      parameters && parameters->contains("rope_theta") ? parameters->get<double>("rope_theta") : config.rope_theta;
  nlohmann::json scaling = older.value_or(parameters.value_or(JsonObject())).json();
  if (scaling.contains("rope_theta")) {
    config.rope_theta = read_member<double>(scaling, "rope_theta");
    scaling.erase("rope_theta");
  }
  const bool is_plain = scaling == nlohmann::json{{"rope_type", "default"}};
  config.rope_scaling = is_plain ? JsonObject() : JsonObject::from_json(std::move(scaling));
}

void read_qwen_windows(ConfigReader& reader, LlamaConfig& config) {
  bool slides = false;
  int64_t full_layers = 28;
  std::optional<std::vector<std::string>> types;
  reader.read("use_sliding_window", slides);
  reader.read("max_window_layers", full_layers);
  reader.read("layer_types", types);
  if (!slides || !config.sliding_window) {
    config.sliding_window.reset();
    return;
  }
  config.layer_types = types.value_or(std::vector<std::string>());
  Range::between(1, kMostLayers).check("num_hidden_layers", config.num_hidden_layers);
  for (int64_t layer = 0; !types && layer < config.num_hidden_layers; ++layer) {
    config.layer_types.emplace_back(layer < full_layers ? kFullAttention : kSlidingAttention);
  }
}

void check_entries_suit_type(const LlamaConfig& config) {
  const auto refuse_if = [&](bool is_set, std::string_view entry) {
    if (is_set) {
      throw ArgumentError(fmt::format("a model of the type '{}' cannot have {}", config.model_type, entry));
    }
  };
  refuse_if(config.model_type == "llama" && config.sliding_window, "a sliding_window");
  refuse_if(config.model_type != "llama" && config.mlp_bias, "an mlp_bias");
  refuse_if((config.model_type == "mistral" || config.model_type == "qwen2") && config.attention_bias,
            "an attention_bias");
  refuse_if(!is_qwen(config) && !config.layer_types.empty(), "layer_types");
  if (const auto& types = config.layer_types;
      !types.empty() &&
      (std::ssize(types) != config.num_hidden_layers ||
       std::ranges::count(types, kFullAttention) + std::ranges::count(types, kSlidingAttention) != std::ssize(types))) {
    throw ArgumentError(fmt::format("layer_types must be {} or {} for each of the {} layers", kFullAttention,
                                    kSlidingAttention, config.num_hidden_layers));
  }
}

}  // namespace

std::vector<std::string> llama_model_types() {
  return {"llama", "mistral", "qwen2", "qwen3"};
}

LlamaConfig validated(const LlamaConfig& given) {
  LlamaConfig config = given;
  config.model_type = llama_model_types().at(read_choice(given.model_type, "model_type", llama_model_types()));
  const Range size = Range::between(1, 1e8);
  size.check("vocab_size", config.vocab_size);
  size.check("hidden_size", config.hidden_size);
  size.check("intermediate_size", config.intermediate_size);
  size.check("num_attention_heads", config.num_attention_heads);
  size.check("num_key_value_heads", key_value_heads(config));
  size.check("max_position_embeddings", config.max_position_embeddings);
  size.check("sliding_window", config.sliding_window.value_or(1));
  Range::between(2, 1e5).check("head_dim", head_size(config));
  Range::between(1, kMostLayers).check("num_hidden_layers", config.num_hidden_layers);
  Range::below_one().check("attention_dropout", config.attention_dropout);
  Range::above(0).check("rms_norm_eps", config.rms_norm_eps);
  Range::above(1).check("rope_theta", config.rope_theta);
  Range::at_least(0).check("initializer_range", config.initializer_range);
  if (head_size(config) % 2 != 0) {
    throw ArgumentError(fmt::format("rotary embeddings need an even head_dim, but it is {}", head_size(config)));
  }
  if (config.num_attention_heads % key_value_heads(config) != 0) {
    throw ArgumentError(fmt::format("num_attention_heads ({}) must be a multiple of num_key_value_heads ({})",
                                    config.num_attention_heads, key_value_heads(config)));
  }
  check_entries_suit_type(config);
  check_weights_fit("the model", config.num_parameters());
  return config;
}

std::optional<int64_t> window_of_layer(const LlamaConfig& config, int64_t layer) {
  const bool slides = config.layer_types.empty() || config.layer_types[static_cast<size_t>(layer)] == kSlidingAttention;
  return slides ? config.sliding_window : std::nullopt;
}

double LlamaConfig::num_parameters() const {
  const auto width = static_cast<double>(hidden_size);
  const auto inner = static_cast<double>(intermediate_size);
  const auto head = static_cast<double>(head_size(*this));
  const double queries = head * static_cast<double>(num_attention_heads);
  const double projected = queries + (2 * head * static_cast<double>(key_value_heads(*this)));
  const double matrices = width * (projected + queries + (3 * inner));
  const double biases = (attention_bias || model_type == "qwen2" ? projected : 0) + (attention_bias ? width : 0) +
                        (mlp_bias ? (2 * inner) + width : 0);
  const double norms = (2 * width) + (model_type == "qwen3" ? 2 * head : 0);
  const double embeddings = width * static_cast<double>(vocab_size) * (tie_word_embeddings ? 1 : 2);
  return (static_cast<double>(num_hidden_layers) * (matrices + biases + norms)) + embeddings + width;
}

LlamaConfig read_llama_config(ConfigReader& reader, const std::string& model_type) {
  LlamaConfig config = defaults_of_type(model_type);
  read_rope_entries(reader, config);
  visit_common_entries(config, [&](const std::string& name, auto& value) { reader.read(name, value); });
  reader.read("num_key_value_heads", config.num_key_value_heads);
  reader.read("head_dim", config.head_dim);
  reader.read("bos_token_id", config.bos_token_id);
  reader.read("pad_token_id", config.pad_token_id);
  if (reader.find("eos_token_id") != nullptr) {
    config.eos_token_id = reader.token_ids("eos_token_id");
  }
  if (model_type != "llama") {
    reader.read("sliding_window", config.sliding_window);
  }
  if (is_qwen(config)) {
    read_qwen_windows(reader, config);
  } else if (model_type == "mistral") {
    reader.require("layer_types", nullptr);  // With them, `transformers` takes it for a Ministral.
  }
  return config;
}

JsonObject LlamaConfig::to_json() const {
  std::string name = model_type + "ForCausalLM";
  name.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(name.front())));
  nlohmann::json json = {{"architectures", nlohmann::json::array({name})},
                         {"model_type", model_type},
                         {"num_key_value_heads", key_value_heads(*this)},
                         {"head_dim", head_size(*this)},
                         {"rope_scaling", rope_scaling.empty() ? nlohmann::json() : rope_scaling.json()},
                         {"bos_token_id", value_or_null(bos_token_id)},
                         {"eos_token_id", nullptr},
                         {"pad_token_id", value_or_null(pad_token_id)}};
  visit_common_entries(*this, [&](const char* entry, const auto& value) { json[entry] = value; });
  if (!eos_token_id.empty()) {
    json["eos_token_id"] =
        eos_token_id.size() == 1 ? nlohmann::json(eos_token_id.front()) : nlohmann::json(eos_token_id);
  }
  if (model_type != "llama") {
    json["sliding_window"] = value_or_null(sliding_window);
  }
  for (int64_t layer = 0; is_qwen(*this) && layer < num_hidden_layers; ++layer) {
    json["use_sliding_window"] = sliding_window.has_value();
    json["layer_types"].push_back(window_of_layer(*this, layer) ? kSlidingAttention : kFullAttention);
  }
  return JsonObject::from_json(std::move(json));
}

}  // namespace stoker::models
