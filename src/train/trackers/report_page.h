#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <stoker/core/trainer_state.h>
#include <stoker/core/training_arguments.h>

#include "train/trackers/report_attention.h"
#include "train/trackers/report_images.h"
#include "train/trackers/run_record.h"

namespace stoker {

struct ReportContent {
  RunStatus status = RunStatus::Evaluated;
  Curves curves{};
  /// Holds the latest text under each name.
  std::map<std::string, std::string> texts{};
  ReportAttention attention{};
  ReportImages images{};
  /// Holds the rendered confusion matrix of each split's latest evaluation.
  std::map<std::string, std::string> confusions{};
  /// Maps each unused argument to the reason.
  std::map<std::string, std::string> unused_arguments{};
};

/// Returns one HTML page that needs no other file.
std::string render_report(const ReportContent& content, const TrainingArguments& args, const TrainerState& state);

}  // namespace stoker
