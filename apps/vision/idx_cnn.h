#pragma once

#include <string>

#include <stoker/core/training_arguments.h>

namespace app {

stoker::TrainingArguments idx_defaults();
/// Trains a small CNN from scratch on a folder of IDX files, such as Fashion-MNIST's.
void train_on_idx(const std::string& folder, const stoker::TrainingArguments& args);

}  // namespace app
