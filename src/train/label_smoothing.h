#pragma once

#include <stoker/core/model_output.h>
#include <stoker/core/training_arguments.h>

namespace stoker {

/// `output`, with the loss that `label_smoothing_factor` asks for in place of its own.
ModelOutput with_label_smoothing(ModelOutput output, const Batch& batch, const TrainingArguments& args);

}  // namespace stoker
