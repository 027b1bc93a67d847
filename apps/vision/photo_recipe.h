#pragma once

#include <optional>

#include <stoker/vision/classifier.h>
#include <stoker/vision/image_list.h>

#include "vision/flags.h"

namespace app {

/// Loads `--model`, and sets its preprocessing and adapters. For `train`, it gets a head for those classes.
stoker::vision::ImageClassifier load_photo_model(const VisionFlags& flags,
                                                 const std::optional<stoker::vision::ImageList>& train);

/// Returns the training arguments, with the defaults that suit this model and this many images.
stoker::TrainingArguments photo_arguments(const VisionFlags& flags, const CommandLine& command_line,
                                          const stoker::vision::ImageClassifier& model, int64_t num_images);

}  // namespace app
