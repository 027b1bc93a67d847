#include <stoker/models/bert.h>
#include <stoker/optim/loss.h>

#include "models/bert/loader.h"
#include "models/bert/network.h"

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

const char* output_layer_name(const BertConfig& config) {
  return variant_of(config).is_roberta() ? "classifier.out_proj" : "classifier";
}

}  // namespace

BertForSequenceClassificationImpl::BertForSequenceClassificationImpl(const BertConfig& config)
    : EncoderModel(config, Head::Sequences), dense_(pooler()) {
  const LinearOptions options{.init_std = config.initializer_range};
  if (!dense_) {
    dense_ = register_at(*this, variant_of(config).is_roberta() ? "classifier.dense" : "pre_classifier",
                         Linear(config.hidden_size, config.hidden_size, options))
                 .ptr();
  }
  classifier_ =
      register_at(*this, output_layer_name(config), Linear(config.hidden_size, std::ssize(config.labels), options))
          .ptr();
}

ModelOutput BertForSequenceClassificationImpl::forward(const Batch& batch) {
  const BertVariant& variant = variant_of(config());
  const double dropout = config().classifier_dropout.value_or(config().hidden_dropout_prob);
  const at::Tensor first = first_states(batch);
  const at::Tensor inner = dense_->forward(variant.is_roberta() ? at::dropout(first, dropout, is_training()) : first);
  const at::Tensor logits =
      classifier_->forward(at::dropout(variant.is_distilled() ? inner.relu() : inner.tanh(), dropout, is_training()));
  const at::Tensor labels = batch.find("labels");
  if (!labels.defined()) {
    return {.predictions = logits};
  }
  // As in `transformers`, the first labels settle it, so that the saved model says how to read its logits.
  const ProblemType type = config().problem_type.value_or(problem_type_of(config(), labels));
  set_problem_type(type);
  const LossValue value = sequence_loss(type, logits, labels);
  return {.loss = value.loss, .num_items = value.num_items, .predictions = logits, .labels = labels};
}

BertForSequenceClassification BertForSequenceClassification::from_pretrained(const std::string& folder_or_name,
                                                                             const PretrainedOptions& options) {
  BertLoader loader(folder_or_name, options);
  BertForSequenceClassification model(nullptr);
  loader.build([&](ConfigReader& reader) { model = BertForSequenceClassification(loader.read_config(reader)); });
  loader.finish(*model, output_layer_name(model->config()), "ForSequenceClassification");
  return model;
}

}  // namespace stoker::models
