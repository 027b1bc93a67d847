#include <stoker/models/bert.h>
#include <stoker/optim/loss.h>

#include "models/bert_config.h"
#include "models/bert_model.h"
#include "models/pretrained_loader.h"
#include "models/resize_tokens.h"
#include "pretrained/class_labels.h"

namespace stoker::models {
namespace {

ProblemType problem_type_of(const BertConfig& config, const at::Tensor& labels) {
  if (config.labels.size() == 1) {
    return ProblemType::Regression;
  }
  const bool are_indices = at::isIntegralType(labels.scalar_type(), /*includeBool=*/false);
  return are_indices ? ProblemType::SingleLabelClassification : ProblemType::MultiLabelClassification;
}

LossValue sequence_loss(ProblemType type, const at::Tensor& logits, const at::Tensor& labels) {
  if (type == ProblemType::SingleLabelClassification) {
    return cross_entropy(logits, labels);
  }
  return Loss(type == ProblemType::Regression ? "mse" : "binary_cross_entropy_with_logits")(logits, labels);
}

}  // namespace

BertForSequenceClassificationImpl::BertForSequenceClassificationImpl(const BertConfig& config)
    : config_(validated(config)),
      bert_(register_module("bert", std::make_shared<BertModel>(config))),
      classifier_(register_module("classifier", Linear(config.hidden_size, std::ssize(config.labels),
                                                       {.init_std = config.initializer_range}))) {}

ModelOutput BertForSequenceClassificationImpl::forward(const Batch& batch) {
  const double dropout = config_.classifier_dropout.value_or(config_.hidden_dropout_prob);
  const at::Tensor pooled = bert_->forward(TokenRange("BERT", *this, config_.vocab_size), batch);
  const at::Tensor logits = classifier_->forward(at::dropout(pooled, dropout, is_training()));
  const at::Tensor labels = batch.find("labels");
  if (!labels.defined()) {
    return {.predictions = logits};
  }
  if (!config_.problem_type) {
    // As in `transformers`, the first labels settle it, so that the saved model says how to read its logits.
    config_.problem_type = problem_type_of(config_, labels);
  }
  const LossValue value = sequence_loss(*config_.problem_type, logits, labels);
  return {.loss = value.loss, .num_items = value.num_items, .predictions = logits, .labels = labels};
}

void BertForSequenceClassificationImpl::resize_token_embeddings(int64_t vocab_size) {
  BertConfig resized = config_;
  resized.vocab_size = vocab_size;
  resize_token_layers(*this, {"bert.embeddings.word_embeddings"}, validated(resized).vocab_size);
  config_ = resized;
}

BertForSequenceClassification BertForSequenceClassification::from_pretrained(const std::string& folder_or_name,
                                                                             const PretrainedOptions& options) {
  check_distinct_labels(options.labels);
  PretrainedLoader loader(folder_or_name, "bert", options);
  std::vector<std::string> saved_labels;
  BertForSequenceClassification model(nullptr);
  loader.build([&](ConfigReader& reader) {
    BertConfig config = read_bert_config(reader);
    saved_labels = config.labels;
    config.labels = options.labels.empty() ? saved_labels : options.labels;
    if (!saved_head_rows(saved_labels, config.labels) && !options.config.contains("problem_type")) {
      config.problem_type.reset();
    }
    model = BertForSequenceClassification(config);
  });
  TensorDict weights = loader.read_weights(*model, "bert");
  fit_head(loader, weights, {"classifier", "ForSequenceClassification", saved_labels, model->config().labels});
  loader.fill(*model, weights, model->config().initializer_range);
  loader.warn_of_missing_rows(TokenRange("BERT", *model, model->config().vocab_size));
  return model;
}

}  // namespace stoker::models
