#pragma once

#include <string>
#include <vector>

#include "train/fields.h"
#include "train/flags.h"

// tables.cpp defines these where there is stoker::tabular, and no_tables.cpp elsewhere.
namespace app {

/// Holds what the first table decides for all later ones, and for later runs of the trained model.
struct TableLayout {
  std::vector<std::string> input_columns;
  /// If the labels are words, this gives each its index.
  std::vector<std::string> class_names;
};

/// Reads a table's columns as the model's fields, and fills what is still empty in `layout`.
stoker::TensorDict read_table_fields(const std::string& path, Split split, const WantedFields& wanted,
                                     const TrainFlags& flags, TableLayout& layout);

/// Writes a row for each sample, with its class if there are `class_names`.
void write_prediction_table(const std::string& path, const at::Tensor& predictions,
                            const std::vector<std::string>& class_names);

}  // namespace app
