#include "models/t5_config.h"

#include <fmt/format.h>

#include "core/messages/range.h"
#include "pretrained/transformer.h"
#include "pretrained/weight_limit.h"

namespace stoker::models {
namespace {

constexpr std::string_view kGatedPrefix = "gated-";

std::string t5_activation_name(const T5Config& config) {
  const std::string& kind = config.feed_forward_proj;
  // The first gated models were trained with the approximation, and saved under the plain name.
  return config.dense_act_fn.value_or(
      kind == "gated-gelu" ? "gelu_new" : kind.substr(has_gated_feed_forward(config) ? kGatedPrefix.size() : 0));
}

void check_t5_sizes(const T5Config& config) {
  const Range size = Range::between(1, 1e8);
  size.check("T5's vocab_size", config.vocab_size);
  size.check("T5's width (d_model)", config.d_model);
  size.check("T5's width of a head (d_kv)", config.d_kv);
  size.check("T5's d_ff", config.d_ff);
  size.check("T5's heads (num_heads)", config.num_heads);
  Range::between(1, 1e4).check("T5's layers (num_layers)", config.num_layers);
  Range::between(1, 1e4).check("T5's num_decoder_layers", config.num_decoder_layers.value_or(1));
  // Each direction has buckets for one distance each, and as many for those from there to the greatest.
  Range::between(4, 1e8).check("T5's relative_attention_num_buckets", config.relative_attention_num_buckets);
  const int64_t exact_distances = config.relative_attention_num_buckets / 2;
  Range::above(static_cast<double>(exact_distances))
      .check("T5's relative_attention_max_distance", config.relative_attention_max_distance);
}

}  // namespace

bool has_gated_feed_forward(const T5Config& config) {
  return config.feed_forward_proj.starts_with(kGatedPrefix);
}

Activation feed_forward_activation(const T5Config& config) {
  return find_activation(t5_activation_name(config),
                         config.dense_act_fn ? "T5's dense_act_fn" : "the activation in T5's feed_forward_proj");
}

T5Config validated(T5Config config) {
  check_t5_sizes(config);
  Range::below_one().check("T5's dropout (dropout_rate)", config.dropout_rate);
  Range::above(0).check("T5's layer_norm_epsilon", config.layer_norm_epsilon);
  Range::at_least(0).check("T5's initializer_factor", config.initializer_factor);
  const Range token = Range::between(0, static_cast<double>(config.vocab_size - 1));
  token.check("T5's pad_token_id", config.pad_token_id);
  token.check("T5's eos_token_id", config.eos_token_id);
  token.check("T5's decoder_start_token_id", config.decoder_start_token_id);
  feed_forward_activation(config);
  config.num_decoder_layers = config.num_decoder_layers.value_or(config.num_layers);
  config.scale_decoder_outputs = config.scale_decoder_outputs.value_or(config.tie_word_embeddings);
  config.dense_act_fn = t5_activation_name(config);
  check_weights_fit("T5", config.num_parameters());
  return config;
}

double T5Config::num_parameters() const {
  const auto width = static_cast<double>(d_model);
  const auto heads = static_cast<double>(num_heads);
  // Each part of a block has a norm, of one vector.
  const double attention = width * ((4 * heads * static_cast<double>(d_kv)) + 1);
  const double feed_forward = width * (((has_gated_feed_forward(*this) ? 3 : 2) * static_cast<double>(d_ff)) + 1);
  const double encoder = static_cast<double>(num_layers) * (attention + feed_forward);
  const double decoder =
      static_cast<double>(num_decoder_layers.value_or(num_layers)) * ((2 * attention) + feed_forward);
  const double position_bias_and_norm = (heads * static_cast<double>(relative_attention_num_buckets)) + width;
  const double embeddings = (tie_word_embeddings ? 1 : 2) * static_cast<double>(vocab_size) * width;
  return embeddings + encoder + decoder + (2 * position_bias_and_norm);
}

T5Config read_t5_config(ConfigReader& reader) {
  reader.find("is_encoder_decoder");  // It is false in a saved encoder, whose missing decoder is reported.
  reader.require("is_decoder", false);
  T5Config config;
  reader.read("vocab_size", config.vocab_size);
  reader.read("d_model", config.d_model);
  reader.read("d_kv", config.d_kv);
  reader.read("d_ff", config.d_ff);
  reader.read("num_layers", config.num_layers);
  reader.read("num_decoder_layers", config.num_decoder_layers);
  reader.read("num_heads", config.num_heads);
  // `transformers` takes these four under other models' names too.
  reader.read("hidden_size", config.d_model);
  reader.read("head_dim", config.d_kv);
  reader.read("num_hidden_layers", config.num_layers);
  reader.read("num_attention_heads", config.num_heads);
  reader.read("relative_attention_num_buckets", config.relative_attention_num_buckets);
  reader.read("relative_attention_max_distance", config.relative_attention_max_distance);
  reader.read("dropout_rate", config.dropout_rate);
  reader.read("layer_norm_epsilon", config.layer_norm_epsilon);
  reader.read("initializer_factor", config.initializer_factor);
  reader.read("feed_forward_proj", config.feed_forward_proj);
  reader.read("dense_act_fn", config.dense_act_fn);
  reader.require("is_gated_act", has_gated_feed_forward(config));
  reader.read("tie_word_embeddings", config.tie_word_embeddings);
  reader.read("scale_decoder_outputs", config.scale_decoder_outputs);
  config.pad_token_id = reader.token_id("pad_token_id").value_or(config.pad_token_id);
  config.eos_token_id = reader.token_id("eos_token_id").value_or(config.eos_token_id);
  config.decoder_start_token_id = reader.token_id("decoder_start_token_id").value_or(config.pad_token_id);
  return config;
}

JsonObject T5Config::to_json() const {
  return JsonObject::from_json({{"architectures", nlohmann::json::array({"T5ForConditionalGeneration"})},
                                {"model_type", "t5"},
                                {"is_encoder_decoder", true},
                                {"vocab_size", vocab_size},
                                {"d_model", d_model},
                                {"d_kv", d_kv},
                                {"d_ff", d_ff},
                                {"num_layers", num_layers},
                                {"num_decoder_layers", num_decoder_layers.value_or(num_layers)},
                                {"num_heads", num_heads},
                                {"relative_attention_num_buckets", relative_attention_num_buckets},
                                {"relative_attention_max_distance", relative_attention_max_distance},
                                {"dropout_rate", dropout_rate},
                                {"layer_norm_epsilon", layer_norm_epsilon},
                                {"initializer_factor", initializer_factor},
                                {"feed_forward_proj", feed_forward_proj},
                                {"dense_act_fn", t5_activation_name(*this)},
                                {"tie_word_embeddings", tie_word_embeddings},
                                {"scale_decoder_outputs", scale_decoder_outputs.value_or(tie_word_embeddings)},
                                {"pad_token_id", pad_token_id},
                                {"eos_token_id", eos_token_id},
                                {"decoder_start_token_id", decoder_start_token_id}});
}

}  // namespace stoker::models
