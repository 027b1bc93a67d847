#include "models/bert_config.h"

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "core/messages/text.h"
#include "pretrained/class_labels.h"
#include "pretrained/weight_limit.h"

namespace stoker::models {

BertConfig validated(const BertConfig& config) {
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
  const double rows = static_cast<double>(vocab_size) + static_cast<double>(max_position_embeddings) +
                      static_cast<double>(type_vocab_size);
  const double attention = (4 * width * (width + 1)) + norm;
  const double feed_forward = (inner * (width + 1)) + (width * (inner + 1)) + norm;
  const double pooler_and_head = (width + static_cast<double>(labels.size())) * (width + 1);
  return (rows * width) + norm + (static_cast<double>(num_hidden_layers) * (attention + feed_forward)) +
         pooler_and_head;
}

BertConfig read_bert_config(ConfigReader& reader) {
  reader.require("position_embedding_type", "absolute");
  reader.require("is_decoder", false);
  BertConfig config;
  reader.read("vocab_size", config.vocab_size);
  reader.read("hidden_size", config.hidden_size);
  reader.read("num_hidden_layers", config.num_hidden_layers);
  reader.read("num_attention_heads", config.num_attention_heads);
  reader.read("intermediate_size", config.intermediate_size);
  reader.read("hidden_act", config.hidden_act);
  reader.read("hidden_dropout_prob", config.hidden_dropout_prob);
  reader.read("attention_probs_dropout_prob", config.attention_probs_dropout_prob);
  reader.read("max_position_embeddings", config.max_position_embeddings);
  reader.read("type_vocab_size", config.type_vocab_size);
  reader.read("initializer_range", config.initializer_range);
  reader.read("layer_norm_eps", config.layer_norm_eps);
  reader.read("pad_token_id", config.pad_token_id);
  reader.read("classifier_dropout", config.classifier_dropout);
  config.labels = read_labels(reader);
  if (const nlohmann::json* type = reader.find("problem_type"); type != nullptr && !type->is_null()) {
    config.problem_type = static_cast<ProblemType>(read_choice(*type, "problem_type", problem_type_names()));
  }
  return config;
}

JsonObject BertConfig::to_json() const {
  nlohmann::json json = {{"architectures", nlohmann::json::array({"BertForSequenceClassification"})},
                         {"model_type", "bert"},
                         {"vocab_size", vocab_size},
                         {"hidden_size", hidden_size},
                         {"num_hidden_layers", num_hidden_layers},
                         {"num_attention_heads", num_attention_heads},
                         {"intermediate_size", intermediate_size},
                         {"hidden_act", hidden_act},
                         {"hidden_dropout_prob", hidden_dropout_prob},
                         {"attention_probs_dropout_prob", attention_probs_dropout_prob},
                         {"max_position_embeddings", max_position_embeddings},
                         {"type_vocab_size", type_vocab_size},
                         {"initializer_range", initializer_range},
                         {"layer_norm_eps", layer_norm_eps},
                         {"pad_token_id", value_or_null(pad_token_id)},
                         {"classifier_dropout", value_or_null(classifier_dropout)}};
  write_labels(labels, json);
  if (problem_type) {
    json["problem_type"] = problem_type_names().at(static_cast<size_t>(*problem_type));
  }
  return JsonObject::from_json(std::move(json));
}

}  // namespace stoker::models
