#pragma once

#include <optional>
#include <string>
#include <vector>

#include <stoker/core/training_arguments.h>
#include <stoker/eval/metric.h>

#include "common/fine_tuning.h"
#include "common/table_flags.h"

namespace app {

inline constexpr const char* kTrainedModel = "model.pt2";

struct TrainFlags {
  std::string model;
  std::string train;
  std::string eval;
  std::string loss;
  std::vector<std::string> metrics;
  std::vector<std::string> input_columns;
  std::vector<std::string> label_columns;
  TableFlags table;
  std::optional<double> fill_missing;
  AdapterFlags adapter;
  std::vector<std::string> modules_to_save;
  std::string predict_file;
  std::string predictions;
  stoker::TrainingArguments args;

  /// Returns how `loss` reads classes, or nothing if it is for regression or there is none.
  std::optional<stoker::ClassOptions> classes() const;
};

/// Returns nothing if `--help` was printed.
std::optional<TrainFlags> read_train_flags(int argc, char** argv);

}  // namespace app
