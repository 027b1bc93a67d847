#include <stoker/models/encoders.h>

#include "models/bert/loader.h"

namespace stoker::models {

BertEncoder BertEncoder::from_pretrained(const std::string& folder_or_name, const PretrainedOptions& options) {
  BertLoader loader(folder_or_name, options);
  BertEncoder model(nullptr);
  loader.build([&](ConfigReader& reader) { model = BertEncoder(loader.read_config(reader)); });
  loader.finish(*model);
  return model;
}

}  // namespace stoker::models
