#include "eval/evaluator.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

namespace stoker {
namespace {

void add_figures(Metrics& all, const Metrics& more) {
  for (const auto& [name, value] : more) {
    if (!all.emplace(name, value).second) {
      throw ArgumentError(fmt::format("two metrics are both named '{}'; rename or remove one", name));
    }
  }
}

}  // namespace

Evaluator::Evaluator(Setup setup) : setup_(std::move(setup)) {
  for (const std::shared_ptr<Metric>& metric : setup_.metrics) {
    (*metric).reset();
  }
}

void Evaluator::add(ModelOutput& output, const Batch& batch) {
  const c10::NoGradGuard no_grad;
  if (!output.labels.defined() && !setup_.label_names.empty()) {
    output.labels = batch.find(setup_.label_names.front());
  }
  for (const std::string& key : setup_.ignore_keys) {
    output.extras.erase(key);
    if (key == "predictions") {
      output.predictions.reset();
    }
  }
  if (!setup_.is_prediction && setup_.metrics.empty() && !setup_.compute_metrics) {
    require_loss(output, batch);
  }
  const int64_t rows = num_rows(batch);
  ++num_batches_;
  num_samples_ += rows;
  losses_.add(output, rows);
  if (!setup_.is_prediction || output.labels.defined()) {
    scored_any_ = true;
    for (const std::shared_ptr<Metric>& metric : setup_.metrics) {
      metric->update(output, batch);
    }
  }
  if (setup_.is_prediction || setup_.compute_metrics) {
    gather(output, batch);
  }
}

void Evaluator::gather(const ModelOutput& output, const Batch& batch) {
  outputs_.add({{"predictions", output.predictions}, {"labels", output.labels}});
  extras_.add(output.extras);
  TensorDict others;
  for (size_t i = 1; i < setup_.label_names.size(); ++i) {
    others.set(setup_.label_names[i], batch.find(setup_.label_names[i]));
  }
  other_labels_.add(others);
}

PredictionOutput Evaluator::finish(std::string_view prefix) const {
  PredictionOutput result;
  const TensorDict outputs = outputs_.join();
  result.predictions = outputs.find("predictions");
  result.labels = outputs.find("labels");
  result.extras = extras_.join();
  result.other_labels = other_labels_.join();
  result.num_samples = num_samples_;
  result.num_batches = num_batches_;

  Metrics figures;
  losses_.report(figures);
  if (scored_any_) {
    for (const std::shared_ptr<Metric>& metric : setup_.metrics) {
      add_figures(figures, metric->compute());
    }
    if (setup_.compute_metrics) {
      add_figures(figures, setup_.compute_metrics(result));
    }
  }
  result.metrics = with_prefix(prefix, figures);
  return result;
}

Metrics speed_metrics(std::string_view prefix, double seconds, int64_t samples, int64_t steps) {
  const double divisor = std::max(seconds, 1e-9);
  return with_prefix(prefix, {{"runtime", seconds},
                              {"samples_per_second", static_cast<double>(samples) / divisor},
                              {"steps_per_second", static_cast<double>(steps) / divisor}});
}

Metrics with_prefix(std::string_view prefix, const Metrics& metrics) {
  const std::string start = prefix.empty() ? "" : fmt::format("{}_", prefix);
  Metrics result;
  for (const auto& [name, value] : metrics) {
    result[name.starts_with(start) ? name : start + name] = value;
  }
  return result;
}

}  // namespace stoker
