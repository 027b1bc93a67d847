#pragma once

#include <string>
#include <vector>

#include <stoker/models/bert.h>

#include "models/pretrained_loader.h"

namespace stoker::models {

/// Does `from_pretrained` for the BERT family. Call `read_config` within `build`, and then `finish`.
class BertLoader : public PretrainedLoader {
 public:
  BertLoader(const std::string& folder_or_name, const PretrainedOptions& given);

  /// The result has the labels that were asked for, or else the saved ones.
  BertConfig read_config(ConfigReader& reader);
  /// `head` is the layer that has an output for each label, and `class_suffix` ends the name of Python's class. Both
  /// are empty for a model without labels.
  void finish(EncoderModel& model, const std::string& head = "", const std::string& class_suffix = "");

 private:
  std::vector<std::string> saved_labels_;
};

}  // namespace stoker::models
