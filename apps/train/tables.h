#pragma once

#include <string>
#include <vector>

#include "train/fields.h"
#include "train/flags.h"
#include "train/table_layout.h"

// tables.cpp defines these where there is stoker::tabular, and no_tables.cpp elsewhere.
namespace app {

/// Reads a table's columns as the model's fields, and fills what is still empty in `layout`.
stoker::TensorDict read_table_fields(const std::string& path, Split split, const WantedFields& wanted,
                                     const TrainFlags& flags, TableLayout& layout);

/// Writes a row for each sample, with its class if there are `class_names`.
void write_prediction_table(const std::string& path, const at::Tensor& predictions,
                            const std::vector<std::string>& class_names);

}  // namespace app
