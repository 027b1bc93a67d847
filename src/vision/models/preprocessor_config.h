#pragma once

#include <nlohmann/json.hpp>

#include "vision/models/architecture.h"

// These read and write a model's preprocessing as Python keeps it. A failure is an `ArgumentError`.
namespace stoker::vision {

inline constexpr const char* kPreprocessorFile = "preprocessor_config.json";

/// Returns ImageNet's statistics, which for other than three channels are averaged over the colours.
Preprocessing imagenet_preprocessing(int64_t channels);

/// timm keeps it in config.json, under "pretrained_cfg".
Preprocessing read_timm_preprocessing(const nlohmann::json& pretrained_cfg);
void write_timm_preprocessing(const Preprocessing& preprocessing, nlohmann::json& pretrained_cfg);

/// What `file` leaves out comes from `preprocessing`.
Preprocessing read_preprocessor_config(const nlohmann::json& file, Preprocessing preprocessing, const Logger& logger);
/// Adds the labels to `config`, and the preprocessor's file.
models::ModelDescription transformers_description(nlohmann::json config, const Labels& labels,
                                                  const Preprocessing& preprocessing);

/// Reads a number, a list of the height and the width, or an object with both.
Size read_size(const nlohmann::json& value, std::string_view what);

}  // namespace stoker::vision
