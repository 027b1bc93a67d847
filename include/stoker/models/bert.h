#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <torch/nn/pimpl.h>

#include <stoker/models/pretrained.h>

namespace stoker {
class LinearImpl;
}  // namespace stoker

namespace stoker::models {

class BertNetwork;

enum class ProblemType : uint8_t {
  /// The loss is cross-entropy against one class index for each row.
  SingleLabelClassification,
  /// The loss is binary cross-entropy against a 0 or a 1 for each label.
  MultiLabelClassification,
  /// The loss is mean squared error against a number for each label.
  Regression,
};

/// The fields have the names and defaults of BERT's config.json. DistilBERT's entries are read into the same fields.
struct BertConfig {
  int64_t vocab_size = 30522;
  int64_t hidden_size = 768;
  int64_t num_hidden_layers = 12;
  int64_t num_attention_heads = 12;
  int64_t intermediate_size = 3072;
  std::string hidden_act = "gelu";
  double hidden_dropout_prob = 0.1;
  double attention_probs_dropout_prob = 0.1;
  int64_t max_position_embeddings = 512;
  int64_t type_vocab_size = 2;
  double initializer_range = 0.02;
  double layer_norm_eps = 1e-12;
  /// This token's embedding gets no gradient.
  std::optional<int64_t> pad_token_id = 0;
  /// The default is `hidden_dropout_prob`.
  std::optional<double> classifier_dropout{};
  /// Names each output, as `id2label` does.
  std::vector<std::string> labels{"LABEL_0", "LABEL_1"};
  /// If this is unset, one output means regression. With more outputs, the first labels that the model sees decide:
  /// integers mean single-label, and other types multi-label.
  std::optional<ProblemType> problem_type{};
  /// This is "bert", "roberta", "xlm-roberta" or "distilbert".
  std::string model_type = "bert";

  /// Returns the most tokens that a row may have. RoBERTa's first positions belong to padding.
  int64_t context_length() const;
  /// Returns a config.json that `transformers` reads.
  JsonObject to_json() const;
  /// Returns the model's parameter count. It is a double, since sizes that are too large to build may overflow an
  /// integer.
  double num_parameters() const;
};

/// This is the base of the models of the BERT family. Each takes "input_ids" and optionally "attention_mask",
/// "token_type_ids" and "position_ids", all of shape [batch, length]. The parameters have the names that `transformers`
/// gives them for the `model_type`.
class EncoderModel : public PretrainedModel {
 public:
  /// Returns the last layer's output, as [batch, length, hidden_size], with zeros at padding.
  at::Tensor hidden_states(const Batch& batch);

  void resize_token_embeddings(int64_t vocab_size) override;
  int64_t num_token_embeddings() const { return config_.vocab_size; }

  const BertConfig& config() const { return config_; }

 protected:
  JsonObject config_json() const override;

 private:
  friend class BertEncoderImpl;
  friend class BertForEmbeddingImpl;
  friend class BertForSequenceClassificationImpl;
  friend class BertForTokenClassificationImpl;

  enum class Head : uint8_t { None, Sequences, Tokens };

  EncoderModel(const BertConfig& config, Head head);

  /// Returns the state of each row's first position, as [batch, hidden_size].
  at::Tensor first_states(const Batch& batch);
  /// Returns the layer after those states in a BERT for sequences, and otherwise null.
  std::shared_ptr<LinearImpl> pooler() const;
  void set_problem_type(ProblemType type) { config_.problem_type = type; }

  BertConfig config_;
  Head head_;
  std::shared_ptr<BertNetwork> network_;
};

/// Implements an encoder with a classification head on its first token.
class BertForSequenceClassificationImpl : public EncoderModel {
 public:
  explicit BertForSequenceClassificationImpl(const BertConfig& config);

  /// Predicts logits. For a loss, give "labels".
  ModelOutput forward(const Batch& batch) override;

 private:
  std::shared_ptr<LinearImpl> dense_;
  std::shared_ptr<LinearImpl> classifier_;
};

class BertForSequenceClassification : public torch::nn::ModuleHolder<BertForSequenceClassificationImpl> {
 public:
  using ModuleHolder::ModuleHolder;

  /// Loads from a folder, or else by name from `options.source`. The model is in float32, on the CPU and in evaluation
  /// mode.
  static BertForSequenceClassification from_pretrained(const std::string& folder_or_name,
                                                       const PretrainedOptions& options = {});
};

}  // namespace stoker::models
