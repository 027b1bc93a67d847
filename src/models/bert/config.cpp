#include "models/bert/config.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "core/messages/text.h"
#include "pretrained/class_labels.h"
#include "pretrained/weight_limit.h"

namespace stoker::models {
namespace {

constexpr auto kBertVariants = std::to_array<BertVariant>({{"bert", "BERT", "Bert", "bert"},
                                                           {"roberta", "RoBERTa", "Roberta", "roberta"},
                                                           {"xlm-roberta", "XLM-RoBERTa", "XLMRoberta", "roberta"},
                                                           {"distilbert", "DistilBERT", "DistilBert", "distilbert"}});

/// Calls `visit(name, field)` for the entries that always have a value, under the type's own names.
template <class Config, class Visit>
void visit_bert_entries(Config& config, const Visit& visit) {
  const bool is_distilled = variant_of(config).is_distilled();
  visit("vocab_size", config.vocab_size);
  visit(is_distilled ? "dim" : "hidden_size", config.hidden_size);
  visit(is_distilled ? "n_layers" : "num_hidden_layers", config.num_hidden_layers);
  visit(is_distilled ? "n_heads" : "num_attention_heads", config.num_attention_heads);
  visit(is_distilled ? "hidden_dim" : "intermediate_size", config.intermediate_size);
  visit(is_distilled ? "activation" : "hidden_act", config.hidden_act);
  visit(is_distilled ? "dropout" : "hidden_dropout_prob", config.hidden_dropout_prob);
  visit(is_distilled ? "attention_dropout" : "attention_probs_dropout_prob", config.attention_probs_dropout_prob);
  visit("max_position_embeddings", config.max_position_embeddings);
  visit("initializer_range", config.initializer_range);
  if (!is_distilled) {
    visit("type_vocab_size", config.type_vocab_size);
    visit("layer_norm_eps", config.layer_norm_eps);
  }
}

/// Returns what `transformers` takes for the entries that a file leaves out.
BertConfig bert_defaults(const std::string& model_type) {
  if (model_type == "distilbert") {
    return {.num_hidden_layers = 6, .classifier_dropout = 0.2, .model_type = model_type};
  }
  return {.vocab_size = model_type == "roberta" ? 50265 : 30522,
          .pad_token_id = model_type == "bert" ? 0 : 1,
          .model_type = model_type};
}

}  // namespace

std::vector<std::string> bert_model_types() {
  std::vector<std::string> types(kBertVariants.size());
  std::ranges::transform(kBertVariants, types.begin(), &BertVariant::model_type);
  return types;
}

const BertVariant& variant_of(const BertConfig& config) {
  return kBertVariants.at(read_choice(config.model_type, "an encoder's model_type", bert_model_types()));
}

int64_t BertConfig::context_length() const {
  return max_position_embeddings - (variant_of(*this).is_roberta() ? pad_token_id.value_or(0) + 1 : 0);
}

BertConfig validated(const BertConfig& config) {
  const BertVariant& variant = variant_of(config);
  if (variant.is_roberta() && !config.pad_token_id) {
    throw ArgumentError("RoBERTa needs a pad_token_id, since its positions start after it");
  }
  if (variant.is_distilled() && config.layer_norm_eps != BertConfig().layer_norm_eps) {
    throw ArgumentError("DistilBERT's layer_norm_eps is always 1e-12");
  }
  const Range size = Range::between(1, 1e8);
  size.check("BERT's vocab_size", config.vocab_size);
  size.check("BERT's hidden_size", config.hidden_size);
  size.check("BERT's num_attention_heads", config.num_attention_heads);
  size.check("BERT's intermediate_size", config.intermediate_size);
  size.check("BERT's max_position_embeddings", config.max_position_embeddings);
  size.check("BERT's type_vocab_size", config.type_vocab_size);
  size.check("BERT's number of labels", config.labels.size());
  Range::between(1, 1e4).check("BERT's num_hidden_layers", config.num_hidden_layers);
  Range::below_one().check("BERT's hidden_dropout_prob", config.hidden_dropout_prob);
  Range::below_one().check("BERT's attention_probs_dropout_prob", config.attention_probs_dropout_prob);
  Range::below_one().check("BERT's classifier_dropout", config.classifier_dropout.value_or(0));
  Range::above(0).check("BERT's layer_norm_eps", config.layer_norm_eps);
  Range::at_least(0).check("BERT's initializer_range", config.initializer_range);
  Range::between(0, static_cast<double>(config.vocab_size - 1))
      .check("BERT's pad_token_id", config.pad_token_id.value_or(0));
  if (config.hidden_size % config.num_attention_heads != 0) {
    throw ArgumentError(fmt::format("BERT's hidden_size ({}) must be a multiple of its num_attention_heads ({})",
                                    config.hidden_size, config.num_attention_heads));
  }
  if (config.problem_type == ProblemType::SingleLabelClassification && config.labels.size() == 1) {
    throw ArgumentError(fmt::format("single-label classification needs at least two labels, but there is only '{}'",
                                    shorten(config.labels.front())));
  }
  check_weights_fit("BERT", config.num_parameters());
  return config;
}

double BertConfig::num_parameters() const {
  const auto width = static_cast<double>(hidden_size);
  const auto inner = static_cast<double>(intermediate_size);
  const double norm = 2 * width;
  const double types = variant_of(*this).is_distilled() ? 0 : static_cast<double>(type_vocab_size);
  const double rows = static_cast<double>(vocab_size) + static_cast<double>(max_position_embeddings) + types;
  const double attention = (4 * width * (width + 1)) + norm;
  const double feed_forward = (inner * (width + 1)) + (width * (inner + 1)) + norm;
  const double pooler_and_head = (width + static_cast<double>(labels.size())) * (width + 1);
  return (rows * width) + norm + (static_cast<double>(num_hidden_layers) * (attention + feed_forward)) +
         pooler_and_head;
}

BertConfig read_bert_config(ConfigReader& reader, const std::string& model_type) {
  reader.require("position_embedding_type", "absolute");
  reader.require("is_decoder", false);
  reader.require("sinusoidal_pos_embds", false);
  BertConfig config = bert_defaults(model_type);
  visit_bert_entries(config, [&](const std::string& name, auto& value) { reader.read(name, value); });
  reader.read("pad_token_id", config.pad_token_id);
  reader.read(variant_of(config).is_distilled() ? "seq_classif_dropout" : "classifier_dropout",
              config.classifier_dropout);
  config.labels = read_labels(reader);
  if (const nlohmann::json* type = reader.find("problem_type"); type != nullptr && !type->is_null()) {
    config.problem_type = static_cast<ProblemType>(read_choice(*type, "problem_type", problem_type_names()));
  }
  return config;
}

JsonObject BertConfig::to_json() const {
  const BertVariant& variant = variant_of(*this);
  nlohmann::json json = {
      {"architectures", nlohmann::json::array({std::string(variant.class_prefix) + "ForSequenceClassification"})},
      {"model_type", variant.model_type},
      {"pad_token_id", value_or_null(pad_token_id)}};
  visit_bert_entries(*this, [&](const char* name, const auto& value) { json[name] = value; });
  if (variant.is_distilled()) {
    json["seq_classif_dropout"] = classifier_dropout.value_or(hidden_dropout_prob);
  } else {
    json["classifier_dropout"] = value_or_null(classifier_dropout);
  }
  write_labels(labels, json);
  if (problem_type) {
    json["problem_type"] = problem_type_names().at(static_cast<size_t>(*problem_type));
  }
  return JsonObject::from_json(std::move(json));
}

}  // namespace stoker::models
