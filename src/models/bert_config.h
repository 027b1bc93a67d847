#pragma once

#include <stoker/models/bert.h>

#include "pretrained/config_reader.h"

namespace stoker::models {

/// Throws an `ArgumentError` that names the bad field.
BertConfig validated(const BertConfig& config);
BertConfig read_bert_config(ConfigReader& reader);

}  // namespace stoker::models
