#include <stoker/models/bert.h>

#include "models/bert/config.h"
#include "models/bert/network.h"
#include "models/resize_tokens.h"
#include "runtime/device/host_copies.h"

namespace stoker::models {

EncoderModel::EncoderModel(const BertConfig& config, Head head) : config_(validated(config)), head_(head) {
  const BertVariant& variant = variant_of(config_);
  const bool has_pooler = head == Head::Sequences && !variant.is_distilled() && !variant.is_roberta();
  network_ = std::make_shared<BertNetwork>(level_at(*this, head == Head::None ? "" : variant.base_prefix), config_,
                                           has_pooler);
}

at::Tensor EncoderModel::hidden_states(const Batch& batch) {
  const TokenInputs inputs = network_->read_inputs(batch);
  const TokenLayout layout = inputs.layout();
  const at::Tensor hidden = layout.unpack(network_->forward(bert_token_range(*this), inputs, layout));
  return layout.holds_padding() ? hidden.masked_fill(layout.mask().logical_not().unsqueeze(2), 0) : hidden;
}

at::Tensor EncoderModel::first_states(const Batch& batch) {
  const TokenInputs inputs = network_->read_inputs(batch);
  // Padding in a row's first position has to be computed too.
  const at::Tensor mask = host_copy_of(inputs.attention_mask);
  const TokenLayout layout = inputs.layout(mask.defined() && mask.select(1, 0).all().item<bool>());
  return layout.unpack(network_->forward(bert_token_range(*this), inputs, layout)).select(1, 0);
}

std::shared_ptr<LinearImpl> EncoderModel::pooler() const {
  return network_->pooler ? network_->pooler.ptr() : nullptr;
}

void EncoderModel::resize_token_embeddings(int64_t vocab_size) {
  BertConfig resized = config_;
  resized.vocab_size = vocab_size;
  const std::string prefix = head_ == Head::None ? "" : std::string(variant_of(config_).base_prefix) + ".";
  resize_token_layers(*this, {prefix + "embeddings.word_embeddings"}, validated(resized).vocab_size);
  config_ = resized;
}

JsonObject EncoderModel::config_json() const {
  nlohmann::json json = config_.to_json().json();
  if (head_ != Head::Sequences) {
    json["architectures"][0] =
        std::string(variant_of(config_).class_prefix) + (head_ == Head::Tokens ? "ForTokenClassification" : "Model");
    json.erase("problem_type");
  }
  if (head_ == Head::None) {
    json.erase("id2label");
    json.erase("label2id");
  }
  return JsonObject::from_json(std::move(json));
}

}  // namespace stoker::models
