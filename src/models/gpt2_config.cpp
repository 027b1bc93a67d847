#include "models/gpt2_config.h"

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "pretrained/weight_limit.h"

namespace stoker::models {
namespace {

constexpr int64_t kGpt2EndOfText = 50256;

}  // namespace

Gpt2Config validated(const Gpt2Config& config) {
  const Range size = Range::between(1, 1e8);
  size.check("GPT-2's vocab_size", config.vocab_size);
  size.check("GPT-2's context (n_positions)", config.n_positions);
  size.check("GPT-2's width (n_embd)", config.n_embd);
  size.check("GPT-2's n_inner", config.n_inner.value_or(1));
  Range::between(1, 1e4).check("GPT-2's layers (n_layer)", config.n_layer);
  size.check("GPT-2's heads (n_head)", config.n_head);
  for (const double dropout : {config.resid_pdrop, config.embd_pdrop, config.attn_pdrop}) {
    Range::below_one().check("GPT-2's dropout", dropout);
  }
  Range::above(0).check("GPT-2's layer_norm_epsilon", config.layer_norm_epsilon);
  Range::at_least(0).check("GPT-2's initializer_range", config.initializer_range);
  if (config.n_embd % config.n_head != 0) {
    throw ArgumentError(fmt::format("GPT-2's width (n_embd, {}) must be a multiple of its heads (n_head, {})",
                                    config.n_embd, config.n_head));
  }
  check_weights_fit("GPT-2", config.num_parameters());
  return config;
}

double count_block_parameters(const Gpt2Config& config) {
  const auto width = static_cast<double>(config.n_embd);
  const double inner = config.n_inner ? static_cast<double>(*config.n_inner) : 4 * width;
  const double attention = 4 * width * (width + 1);
  const double feed_forward = (inner * (width + 1)) + (width * (inner + 1));
  const double norms = 4 * width;
  return static_cast<double>(config.n_layer) * (attention + feed_forward + norms);
}

double Gpt2Config::num_parameters() const {
  // The final norm has two vectors.
  const double vectors = static_cast<double>(vocab_size) + static_cast<double>(n_positions) + 2;
  return (vectors * static_cast<double>(n_embd)) + count_block_parameters(*this);
}

Gpt2Config read_gpt2_config(ConfigReader& reader) {
  reader.require("scale_attn_weights", true);
  reader.require("scale_attn_by_inverse_layer_idx", false);
  reader.require("tie_word_embeddings", true);
  Gpt2Config config;
  reader.read("vocab_size", config.vocab_size);
  reader.read("n_positions", config.n_positions);
  reader.read("n_embd", config.n_embd);
  reader.read("n_layer", config.n_layer);
  reader.read("n_head", config.n_head);
  // `transformers` takes these four under BERT's names too.
  reader.read("max_position_embeddings", config.n_positions);
  reader.read("hidden_size", config.n_embd);
  reader.read("num_hidden_layers", config.n_layer);
  reader.read("num_attention_heads", config.n_head);
  reader.read("resid_pdrop", config.resid_pdrop);
  reader.read("embd_pdrop", config.embd_pdrop);
  reader.read("attn_pdrop", config.attn_pdrop);
  reader.read("layer_norm_epsilon", config.layer_norm_epsilon);
  reader.read("initializer_range", config.initializer_range);
  reader.read("n_inner", config.n_inner);
  reader.read("activation_function", config.activation_function);
  config.eos_token_id = reader.find("eos_token_id") != nullptr ? reader.token_id("eos_token_id") : kGpt2EndOfText;
  return config;
}

JsonObject Gpt2Config::to_json() const {
  return JsonObject::from_json({{"architectures", nlohmann::json::array({"GPT2LMHeadModel"})},
                                {"model_type", "gpt2"},
                                {"bos_token_id", vocab_size - 1},
                                {"eos_token_id", value_or_null(eos_token_id)},
                                {"vocab_size", vocab_size},
                                {"n_positions", n_positions},
                                {"n_embd", n_embd},
                                {"n_layer", n_layer},
                                {"n_head", n_head},
                                {"resid_pdrop", resid_pdrop},
                                {"embd_pdrop", embd_pdrop},
                                {"attn_pdrop", attn_pdrop},
                                {"layer_norm_epsilon", layer_norm_epsilon},
                                {"initializer_range", initializer_range},
                                {"n_inner", value_or_null(n_inner)},
                                {"activation_function", activation_function}});
}

}  // namespace stoker::models
