#pragma once

#include <memory>
#include <string>

#include "train/flags.h"

namespace app {

/// Lists the names of `make_metric`, for messages.
inline constexpr const char* kMetricNames =
    "accuracy, precision, recall, f1, iou, dice, roc_auc, average_precision, mse, rmse, mae, r2 and perplexity";

/// Returns the metric that reads the model's outputs as `--loss` does.
std::shared_ptr<stoker::Metric> make_metric(const std::string& name, const TrainFlags& flags);

}  // namespace app
