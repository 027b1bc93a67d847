#pragma once

#include <optional>
#include <string>
#include <vector>

#include <stoker/core/training_arguments.h>

#include "common/fine_tuning.h"
#include "common/table_flags.h"

namespace app {

struct TrainFlags {
  std::string model;
  std::string train;
  std::string eval;
  std::string loss;
  std::vector<std::string> metrics;
  std::vector<std::string> input_columns;
  std::vector<std::string> label_columns;
  TableFlags table;
  AdapterFlags adapter;
  std::vector<std::string> modules_to_save;
  std::string predict_file;
  std::string predictions;
  stoker::TrainingArguments args;
};

/// Returns nothing if `--help` was printed.
std::optional<TrainFlags> read_train_flags(int argc, char** argv);

}  // namespace app
