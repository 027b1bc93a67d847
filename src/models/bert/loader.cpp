#include "models/bert/loader.h"

#include <stoker/core/error.h>

#include "models/bert/network.h"
#include "pretrained/class_labels.h"

namespace stoker::models {

BertLoader::BertLoader(const std::string& folder_or_name, const PretrainedOptions& given)
    : PretrainedLoader(folder_or_name, bert_model_types(), given) {
  check_distinct_labels(given.labels);
}

BertConfig BertLoader::read_config(ConfigReader& reader) {
  BertConfig read = read_bert_config(reader, model_type());
  saved_labels_ = read.labels;
  read.labels = options().labels.empty() ? saved_labels_ : options().labels;
  if (!saved_head_rows(saved_labels_, read.labels) && !options().config.contains("problem_type")) {
    read.problem_type.reset();
  }
  return read;
}

void BertLoader::finish(EncoderModel& model, const std::string& head, const std::string& class_suffix) {
  if (head.empty() && !options().labels.empty()) {
    throw ArgumentError("labels were given for an encoder that has no classification head");
  }
  TensorDict weights = read_weights(model, variant_of(model.config()).base_prefix);
  if (!head.empty()) {
    fit_head(*this, weights, {head, class_suffix, saved_labels_, model.config().labels});
  }
  fill(model, weights, model.config().initializer_range);
  warn_of_missing_rows(bert_token_range(model));
}

}  // namespace stoker::models
