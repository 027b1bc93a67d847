#include "eval/evaluator.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/json_values.h"
#include "eval/scored_batch.h"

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
  shares_batches_ = !setup_.ranks.is_alone() &&
                    (setup_.is_prediction || setup_.compute_metrics ||
                     std::ranges::any_of(setup_.metrics, [](const auto& metric) { return !metric->sums(); }));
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
  if (shares_batches_) {
    score_turn(ScoredBatch{.output = output, .batch = batch}.to_message());
  } else {
    score(output, batch);
  }
}

bool Evaluator::score_turn(const SavedState& own) {
  const int64_t before = num_batches_;
  for (const SavedState& message : setup_.ranks.gather("sharing a batch of an evaluation", own)) {
    if (!message.values.empty()) {
      const ScoredBatch scored = ScoredBatch::from_message(message);
      score(scored.output, scored.batch);
    }
  }
  return num_batches_ > before;
}

void Evaluator::join_other_ranks() {
  const c10::NoGradGuard no_grad;
  if (shares_batches_) {
    while (score_turn({})) {
    }
  } else if (!setup_.ranks.is_alone()) {
    add_up_ranks();
  }
}

/// Each rank adds the same sums in the same order, and so gets the same bits.
void Evaluator::add_up_ranks() {
  constexpr std::string_view kPurpose = "adding up an evaluation";
  const JsonObject own = JsonObject::from_json({{"losses", std::exchange(losses_, {}).to_json()},
                                                {"batches", std::exchange(num_batches_, 0)},
                                                {"samples", std::exchange(num_samples_, 0)}});
  for (const SavedState& message : setup_.ranks.gather(kPurpose, {.values = own})) {
    losses_.add(LossMeter::from_json(member(message.values.json(), "losses")));
    num_batches_ += message.values.get<int64_t>("batches");
    num_samples_ += message.values.get<int64_t>("samples");
  }
  scored_any_ = num_batches_ > 0;
  for (const std::shared_ptr<Metric>& metric : setup_.metrics) {
    const std::vector<SavedState> all = setup_.ranks.gather(kPurpose, metric->sums().value_or(SavedState()));
    (*metric).reset();
    for (const SavedState& sums : all) {
      metric->add_sums(sums);
    }
  }
}

void Evaluator::score(const ModelOutput& output, const Batch& batch) {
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
