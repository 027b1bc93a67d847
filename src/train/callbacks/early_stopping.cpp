#include <cmath>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/saved_state.h>
#include <stoker/train/callbacks/early_stopping.h>
#include <stoker/train/trainer.h>

#include "core/messages/range.h"
#include "core/messages/text.h"
#include "train/trainer_parts.h"

namespace stoker {

EarlyStoppingCallback::EarlyStoppingCallback(const EarlyStoppingOptions& options) : options_(options) {
  Range::at_least(1).check("early stopping's patience", options.patience);
  Range::at_least(0).check("early stopping's threshold", options.threshold);
}

void EarlyStoppingCallback::on_train_begin(const CallbackContext& context) {
  if (context.args.eval_strategy == IntervalStrategy::No &&
      !TrainerParts::of(context.trainer).best_model.watches_logs()) {
    throw ArgumentError(
        "early stopping needs evaluations; set eval_strategy to steps or epoch, or set "
        "metric_for_best_model to a metric that you log");
  }
  if (!context.state.resumed) {
    best_.reset();
    evaluations_without_gain_ = 0;
  }
}

void EarlyStoppingCallback::on_log(const CallbackContext& context, const Metrics& logs) {
  observe(context, TrainerParts::of(context.trainer).best_model.read_logged(logs));
}

void EarlyStoppingCallback::on_evaluate(const CallbackContext& context, const Metrics& metrics) {
  if (context.args.eval_strategy != IntervalStrategy::No && context.state.in_training &&
      context.state.global_step > 0) {
    observe(context, context.trainer.watched_metric(metrics));
  }
}

void EarlyStoppingCallback::observe(const CallbackContext& context, const std::optional<MetricReading>& reading) {
  if (!reading) {
    return;
  }
  const auto beats_best = [&](double margin) {
    return best_ ? reading->beats(*best_, margin) : !std::isnan(reading->value);
  };
  evaluations_without_gain_ = beats_best(options_.threshold) ? 0 : evaluations_without_gain_ + 1;
  if (beats_best(0)) {
    best_ = reading->value;
  }
  const bool is_reached = options_.target && (reading->value == *options_.target || reading->beats(*options_.target));
  if ((is_reached || evaluations_without_gain_ >= options_.patience) && !context.control.should_training_stop) {
    context.control.should_training_stop = true;
    context.control.stop_message =
        is_reached ? fmt::format("{} has reached {}", reading->name, format_figure(reading->value))
                   : fmt::format("{} has not improved in {} evaluations", reading->name, evaluations_without_gain_);
    context.logger.info("stopping early: " + context.control.stop_message);
  }
}

void EarlyStoppingCallback::save_state(SavedState& state) const {
  state.values.set("evaluations_without_gain", evaluations_without_gain_);
  if (best_) {
    state.values.set("best", *best_);
  }
}

void EarlyStoppingCallback::load_state(const SavedState& state) {
  evaluations_without_gain_ = state.values.get<int64_t>("evaluations_without_gain");
  best_ = state.values.contains("best") ? std::optional(state.values.get<double>("best")) : std::nullopt;
}

}  // namespace stoker
