#include <stoker/models/encoders.h>
#include <stoker/optim/loss.h>

#include "models/bert/loader.h"
#include "models/bert/network.h"

namespace stoker::models {

BertForTokenClassificationImpl::BertForTokenClassificationImpl(const BertConfig& config)
    : EncoderModel(config, Head::Tokens),
      classifier_(register_module("classifier", Linear(config.hidden_size, std::ssize(config.labels),
                                                       {.init_std = config.initializer_range}))) {}

ModelOutput BertForTokenClassificationImpl::forward(const Batch& batch) {
  // DistilBERT's classifier_dropout is for sequences only.
  const double usual = config().hidden_dropout_prob;
  const double dropout = variant_of(config()).is_distilled() ? usual : config().classifier_dropout.value_or(usual);
  const at::Tensor logits = classifier_->forward(fused::dropout(hidden_states(batch), dropout_in(*this, dropout)));
  const at::Tensor labels = batch.find("labels");
  if (!labels.defined()) {
    return {.predictions = logits};
  }
  const LossValue value = cross_entropy(logits, labels);
  return {.loss = value.loss, .num_items = value.num_items, .predictions = logits, .labels = labels};
}

BertForTokenClassification BertForTokenClassification::from_pretrained(const std::string& folder_or_name,
                                                                       const PretrainedOptions& options) {
  BertLoader loader(folder_or_name, options);
  BertForTokenClassification model(nullptr);
  loader.build([&](ConfigReader& reader) { model = BertForTokenClassification(loader.read_config(reader)); });
  loader.finish(*model, "classifier", "ForTokenClassification");
  return model;
}

}  // namespace stoker::models
