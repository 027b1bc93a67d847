#pragma once

#include <stoker/models/gpt2.h>

#include "pretrained/config_reader.h"

namespace stoker::models {

/// Throws an `ArgumentError` that names the bad field.
Gpt2Config validated(const Gpt2Config& config);
/// Counts the parameters of all the blocks together.
double count_block_parameters(const Gpt2Config& config);
Gpt2Config read_gpt2_config(ConfigReader& reader);

}  // namespace stoker::models
