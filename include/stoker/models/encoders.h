#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <stoker/models/bert.h>

// Like `BertForSequenceClassification`, these load BERT, RoBERTa, XLM-RoBERTa and DistilBERT. `from_pretrained` reads a
// folder, or else a name from `options.source`. The model is in float32, on the CPU and in evaluation mode.

namespace stoker::models {

/// Implements an encoder without a head, to build your own model on.
class BertEncoderImpl : public EncoderModel {
 public:
  explicit BertEncoderImpl(const BertConfig& config) : EncoderModel(config, Head::None) {}

  /// Predicts `hidden_states`, and has no loss.
  ModelOutput forward(const Batch& batch) override { return {.predictions = hidden_states(batch)}; }
};

class BertEncoder : public torch::nn::ModuleHolder<BertEncoderImpl> {
 public:
  using ModuleHolder::ModuleHolder;
  static BertEncoder from_pretrained(const std::string& folder_or_name, const PretrainedOptions& options = {});
};

/// Implements an encoder that gives each token a class, as for named entities.
class BertForTokenClassificationImpl : public EncoderModel {
 public:
  explicit BertForTokenClassificationImpl(const BertConfig& config);

  /// Predicts logits of [batch, length, labels]. For a loss, give "labels" of [batch, length].
  ModelOutput forward(const Batch& batch) override;

 private:
  std::shared_ptr<LinearImpl> classifier_;
};

class BertForTokenClassification : public torch::nn::ModuleHolder<BertForTokenClassificationImpl> {
 public:
  using ModuleHolder::ModuleHolder;
  static BertForTokenClassification from_pretrained(const std::string& folder_or_name,
                                                    const PretrainedOptions& options = {});
};

enum class Pooling : uint8_t { Mean, FirstToken };

/// Implements an encoder that gives each text one vector of unit length, for search and clustering.
class BertForEmbeddingImpl : public EncoderModel {
 public:
  /// config.json has the last two as "pooling_mode" ("mean" or "cls") and "contrastive_temperature".
  explicit BertForEmbeddingImpl(const BertConfig& config, Pooling pooling = Pooling::Mean, double temperature = 0.05);

  /// Predicts embeddings of [batch, hidden_size]. For the `contrastive_loss`, give each row's partner as
  /// "positive_input_ids" with "positive_attention_mask", and optionally a hard negative as "negative_input_ids" with
  /// "negative_attention_mask".
  ModelOutput forward(const Batch& batch) override;

 protected:
  JsonObject config_json() const override;

 private:
  at::Tensor embed(const Batch& batch);

  Pooling pooling_;
  double temperature_;
};

class BertForEmbedding : public torch::nn::ModuleHolder<BertForEmbeddingImpl> {
 public:
  using ModuleHolder::ModuleHolder;
  /// A sentence-transformers model keeps its pooling.
  static BertForEmbedding from_pretrained(const std::string& folder_or_name, const PretrainedOptions& options = {});
};

}  // namespace stoker::models
