#pragma once

#include <stoker/models/t5.h>
#include <stoker/nn/fused.h>

#include "pretrained/config_reader.h"

namespace stoker::models {

/// Returns the config with every optional field set. Throws an `ArgumentError` that names the bad field.
T5Config validated(T5Config config);
T5Config read_t5_config(ConfigReader& reader);

bool has_gated_feed_forward(const T5Config& config);
Activation feed_forward_activation(const T5Config& config);

}  // namespace stoker::models
