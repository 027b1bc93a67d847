#include "train/metrics.h"

#include <map>

#include <fmt/format.h>

#include <stoker/core/error.h>

namespace app {

std::shared_ptr<stoker::Metric> make_metric(const std::string& name, const TrainFlags& flags) {
  using Named = std::map<std::string, std::shared_ptr<stoker::Metric>>;
  const Named for_numbers = {{"mse", stoker::mse()},
                             {"rmse", stoker::rmse()},
                             {"mae", stoker::mae()},
                             {"r2", stoker::r2()},
                             {"perplexity", stoker::perplexity()}};
  if (for_numbers.contains(name)) {
    return for_numbers.at(name);
  }
  const stoker::ClassOptions classes = flags.classes().value_or(stoker::ClassOptions());
  const stoker::ClassScoreOptions scores{.classes = classes};
  const stoker::CurveOptions curves{.ignore_index = classes.ignore_index, .class_dim = classes.class_dim};
  const Named for_classes = {{"accuracy", stoker::accuracy(classes)},
                             {"precision", stoker::precision(scores)},
                             {"recall", stoker::recall(scores)},
                             {"f1", stoker::f1(scores)},
                             {"iou", stoker::iou(scores)},
                             {"dice", stoker::dice(scores)},
                             {"roc_auc", stoker::roc_auc(curves)},
                             {"average_precision", stoker::average_precision(curves)}};
  if (!for_classes.contains(name)) {
    throw stoker::ArgumentError(fmt::format("--metrics may have {}, but has '{}'", kMetricNames, name));
  }
  if (!flags.loss.empty() && !flags.classes()) {
    throw stoker::ArgumentError(fmt::format("--metrics {} is for classes, but --loss {} is not", name, flags.loss));
  }
  return for_classes.at(name);
}

}  // namespace app
