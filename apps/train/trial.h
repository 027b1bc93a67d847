#pragma once

#include <string>

#include <stoker/core/model.h>

#include "train/fields.h"
#include "train/flags.h"
#include "train/table_layout.h"

namespace app {

/// Runs the model on the first rows of `source`, so that what would fail or mislead is said before any training.
/// `model` is as it was exported, without `--loss`.
void try_first_rows(stoker::Model& model, const stoker::TensorDict& fields, const std::string& source, Split split,
                    const TrainFlags& flags, const TableLayout& layout);

}  // namespace app
