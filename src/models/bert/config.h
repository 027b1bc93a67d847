#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <stoker/models/bert.h>

#include "pretrained/config_reader.h"

namespace stoker::models {

/// Says how one `model_type` differs from the others.
struct BertVariant {
  const char* model_type;
  /// This name is for messages.
  const char* title;
  const char* class_prefix;
  /// A model with a head has its other weights under this name.
  const char* base_prefix;

  bool is_distilled() const { return std::string_view(base_prefix) == "distilbert"; }
  bool is_roberta() const { return std::string_view(base_prefix) == "roberta"; }
};

std::vector<std::string> bert_model_types();
const BertVariant& variant_of(const BertConfig& config);

/// Throws an `ArgumentError` that names the bad field.
BertConfig validated(const BertConfig& config);
BertConfig read_bert_config(ConfigReader& reader, const std::string& model_type);

}  // namespace stoker::models
