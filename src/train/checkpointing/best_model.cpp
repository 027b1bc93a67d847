#include "train/checkpointing/best_model.h"

#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <stoker/checkpoint/checkpoint.h>
#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>
#include <stoker/io/safetensors.h>

#include "checkpoint/contents.h"
#include "checkpoint/layout.h"
#include "core/json/json_values.h"
#include "core/tensors/prefixed_tensors.h"
#include "io/files/file.h"

namespace stoker {
namespace {

constexpr std::string_view kBestWeights = "best_weights/";

std::string usual_watched_metric(const TrainerConfig& config) {
  const bool has_named_sets_only = !config.eval_dataset && !config.eval_datasets.empty();
  return has_named_sets_only ? fmt::format("eval_{}_loss", config.eval_datasets.begin()->first) : "eval_loss";
}

/// Checkpoints that were set aside together share a suffix, and the plain name may be another branch's by now.
std::filesystem::path sibling_of(const std::filesystem::path& resumed, const std::string& name, int64_t resumed_steps) {
  const std::filesystem::path folder = (std::filesystem::absolute(resumed) / "").lexically_normal().parent_path();
  const std::string own_name = to_utf8(folder.filename());
  const std::string plain_name = layout::checkpoint_name(resumed_steps);
  const std::string suffix = own_name.starts_with(plain_name) ? own_name.substr(plain_name.size()) : "";
  const std::filesystem::path alike = folder.parent_path() / path_from_utf8(name + suffix);
  return path_exists(alike) ? alike : folder.parent_path() / name;
}

}  // namespace

BestModel::BestModel(const TrainerConfig& config, TrainerState& state, const Ranks& ranks, const Logger& logger)
    : args_(&config.args),
      model_(config.model.get()),
      state_(&state),
      ranks_(&ranks),
      logger_(&logger),
      watched_(config.args, usual_watched_metric(config), config.metrics, logger),
      watches_logs_(config.args.eval_strategy == IntervalStrategy::No && !watched_.is_of_evaluations()) {}

void BestModel::begin_run() {
  best_ = {};
  weights_ = {};
  logged_.clear();
  latest_step_ = {};
}

std::optional<MetricReading> BestModel::read_logged(const Metrics& logs) {
  const bool counts = watches_logs_ && state_->in_training && state_->global_step > 0 && !latest_step_.is_replay;
  return counts && logs.contains(args_->metric_for_best_model.value_or("")) ? read(logs) : std::nullopt;
}

void BestModel::note_logged(const Metrics& logs) {
  latest_step_.is_replay = false;
  const std::optional<MetricReading> reading = read_logged(logs);
  if (!reading) {
    return;
  }
  if (latest_step_.step != state_->global_step) {
    latest_step_ = {.step = state_->global_step};
  }
  std::vector<double>& values = latest_step_.values;
  latest_step_.is_replay = latest_step_.position < values.size() && values[latest_step_.position] == reading->value;
  if (latest_step_.is_replay) {
    ++latest_step_.position;
    return;
  }
  values.push_back(reading->value);
  latest_step_.position = values.size();
  logged_.push_back(reading->value);
}

std::vector<Metrics> BestModel::take_logged() {
  std::vector<double> values = std::exchange(logged_, {});
  if (watches_logs_ && !ranks_->is_alone()) {
    const auto own = [&] { return JsonObject{{"values", values}}; };
    values = ranks_->ask_main("sharing the logged metric", own).get<std::vector<double>>("values");
  }
  std::vector<Metrics> entries;
  entries.reserve(values.size());
  for (const double value : values) {
    entries.push_back({{args_->metric_for_best_model.value_or(""), value}});
  }
  return entries;
}

bool BestModel::consider(const MetricReading& reading, const EvaluationResult& evaluation) {
  state_->best_metric_name = reading.name;
  if (state_->best_metric ? !reading.beats(*state_->best_metric) : std::isnan(reading.value)) {
    return false;
  }
  state_->best_metric = reading.value;
  state_->best_global_step = state_->global_step;
  state_->best_model_checkpoint.reset();
  best_ = evaluation;
  weights_ = {};
  return true;
}

void BestModel::note_checkpoint() const {
  if (state_->best_global_step == state_->global_step) {
    state_->best_model_checkpoint = layout::checkpoint_name(state_->total_steps());
  }
}

void BestModel::keep_weights_in_memory() {
  if (args_->load_best_model_at_end && ranks_->is_main()) {
    weights_ = copy_state_dict(*model_);
  }
}

void BestModel::forget() {
  state_->best_metric.reset();
  state_->best_global_step.reset();
  best_ = {};
}

void BestModel::recover(const std::filesystem::path& resumed) {
  const JsonObject left = ranks_->ask_main("recovering the best checkpoint", [&]() -> JsonObject {
    recover_on_main(resumed);
    return {{"checkpoint", state_->best_model_checkpoint.has_value()}, {"metric", state_->best_metric.has_value()}};
  });
  if (!left.get<bool>("checkpoint")) {
    state_->best_model_checkpoint.reset();
  }
  if (!left.get<bool>("metric")) {
    forget();
  }
}

void BestModel::recover_on_main(const std::filesystem::path& resumed) {
  TrainerState& state = *state_;
  if (!state.best_model_checkpoint) {
    return;
  }
  const std::string name = to_utf8(std::filesystem::path(*state.best_model_checkpoint).filename());
  const std::filesystem::path best =
      state.best_global_step == state.global_step ? resumed : sibling_of(resumed, name, state.total_steps());
  try {
    if (best != resumed) {  // That one was verified before it was read.
      verify_checkpoint(best);
    }
  } catch (const IoError& error) {
    state.best_model_checkpoint.reset();
    if (args_->load_best_model_at_end && weights_.empty()) {
      logger_->warn(fmt::format("the best model so far is lost, so the best of the rest will do: {}", error.what()));
      forget();
    }
    return;
  }
  if (args_->output_dir.empty()) {
    state.best_model_checkpoint.reset();
    if (args_->load_best_model_at_end) {
      weights_ = load_safetensors(best / layout::kWeights).tensors;
    }
    return;
  }
  const std::filesystem::path own = std::filesystem::path(args_->output_dir) / name;
  if (!is_same_file(best, own)) {
    copy_checkpoint(best, own);
  }
}

std::optional<Metrics> BestModel::load() {
  const auto load = [this] { return JsonObject{{"changed", load_on_main()}}; };
  return ranks_->ask_main("loading the best model", load).get<bool>("changed") ? std::optional(best_.metrics)
                                                                               : std::nullopt;
}

bool BestModel::load_on_main() {
  const TensorDict kept = std::exchange(weights_, {});
  if (!args_->load_best_model_at_end || state_->best_global_step.value_or(state_->global_step) == state_->global_step) {
    return false;
  }
  try {
    if (kept.empty()) {
      const auto best =
          std::filesystem::path(args_->output_dir) / layout::checkpoint_name(state_->past_steps + best_.step);
      verify_checkpoint(best);
      load_weights(*model_, best / layout::kWeights);
    } else {
      load_state_dict(*model_, kept);
    }
  } catch (const IoError& error) {  // Throwing would lose the last weights too.
    logger_->warn(fmt::format("the best model is lost, so the run ends with its last weights: {}", error.what()));
    return false;
  }
  logger_->info(fmt::format("loaded the best model, from step {}", best_.step));
  return true;
}

void BestModel::save_state(SavedState& saved) const {
  saved.values.update(JsonObject::from_json({{"best_evaluation", best_.to_json()}}));
  if (!logged_.empty()) {
    saved.values.set("logged_metric", logged_);
  }
  if (latest_step_.step == state_->global_step) {
    saved.values.update({{"logged_step", latest_step_.step}, {"logged_at_step", latest_step_.values}});
  }
  add_under(kBestWeights, weights_, saved.tensors);
}

void BestModel::load_state(const SavedState& saved) {
  best_ = EvaluationResult::from_json(member(saved.values.json(), "best_evaluation"));
  logged_ = saved.values.contains("logged_metric") ? saved.values.get<std::vector<double>>("logged_metric")
                                                   : std::vector<double>();
  latest_step_ = {};
  if (saved.values.contains("logged_step")) {
    latest_step_ = {.step = saved.values.get<int64_t>("logged_step"),
                    .values = saved.values.get<std::vector<double>>("logged_at_step")};
  }
  weights_ = those_under(kBestWeights, saved.tensors);
}

}  // namespace stoker
