#include "train/checkpointing/run_settings.h"

#include <cmath>

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <fmt/format.h>
#include <torch/version.h>

#include "core/arguments/argument_table.h"
#include "core/json/json_values.h"

namespace stoker {
namespace {

using nlohmann::json;

/// Returns the scheduler's factors at a few steps spread over those already taken.
std::vector<double> past_factors(const Scheduler& scheduler) {
  constexpr int64_t kSamples = 16;
  std::vector<double> factors;
  for (int64_t i = 1; i <= kSamples && scheduler.steps_taken() > 0; ++i) {
    factors.push_back(scheduler.factor_at((scheduler.steps_taken() - 1) * i / kSamples));
  }
  return factors;
}

json or_null(std::optional<int64_t> value) {
  return value ? json(*value) : json();
}

}  // namespace

JsonObject RunSettings::to_json() const {
  json arguments = args.to_json().json();
  arguments.erase("output_dir");
  arguments.erase("resume_from_checkpoint");
  JsonObject settings = JsonObject::from_json(
      {{"arguments", std::move(arguments)},
       {"resume_settings", users_own.json()},
       {"batches_per_epoch", or_null(epoch_size.batches)},
       {"samples_per_epoch", or_null(epoch_size.samples)},
       {"steps_between_evaluations", args.eval_strategy == IntervalStrategy::Steps ? state.eval_steps : 0},
       {"past_schedule_factors", past_factors(scheduler)},
       {"num_threads", at::get_num_threads()},
       {"cpu_capability", at::get_cpu_capability()},
       {"libtorch_version", TORCH_VERSION},
       {"world_size", world_size},
       {"device_type", c10::DeviceTypeName(device_type, /*lower_case=*/true)}});
  if (!train_files.empty()) {
    settings.set("train_files", train_files);
  }
  return settings;
}

std::vector<std::string> RunSettings::differences_from(const JsonObject& saved, const EvaluationUse& use) const {
  std::vector<std::string> differences;
  const auto compare = [&](const std::string& name, const json& before, const json& now) {
    // A setting that an older release did not save had its default then.
    const json was = before.contains(name) ? before[name] : TrainingArguments().to_json().json().value(name, json());
    if (was != member(now, name)) {
      differences.push_back(fmt::format("{} was {}, and is now {}", name, dump_json(was), dump_json(now[name])));
    }
  };
  const JsonObject current = to_json();
  // The tolerance is for another machine's cosine.
  const bool same_schedule =
      std::ranges::equal(saved.get<std::vector<double>>("past_schedule_factors"), past_factors(scheduler),
                         [](double a, double b) { return std::abs(a - b) <= 1e-14; });
  const bool length_matters = !same_schedule || (use.steer_the_run && use.was_at_its_end);
  for (const ArgumentField& field : argument_table()) {
    const ResumeRule rule = field.resume_rule;
    if (rule == ResumeRule::MustMatch || (rule == ResumeRule::MustMatchOnAccelerator && device_type != at::kCPU) ||
        (rule == ResumeRule::ShapesSchedule && length_matters) ||
        (rule == ResumeRule::TimesEvaluations && use.steer_the_run)) {
      compare(field.name, member(saved.json(), "arguments"), current.json()["arguments"]);
    }
  }
  const json saved_own = saved.json().value("resume_settings", json::object());
  for (const auto& item : users_own.json().items()) {
    compare(item.key(), saved_own, users_own.json());
  }
  compare("world_size", {{"world_size", saved.json().value("world_size", json(1))}}, current.json());
  compare("batches_per_epoch", saved.json(), current.json());
  compare("samples_per_epoch", saved.json(), current.json());
  if (!train_files.empty()) {
    compare("train_files", saved.json(), current.json());
  }
  if (use.steer_the_run) {
    compare("steps_between_evaluations", saved.json(), current.json());
  }
  for (const char* name : {"logging_strategy", "logging_steps", "logging_first_step"}) {
    if (use.steer_the_run && use.are_training_logs) {
      compare(name, member(saved.json(), "arguments"), current.json()["arguments"]);
    }
  }
  if (!same_schedule && differences.empty()) {
    compare("past_schedule_factors", saved.json(), current.json());
  }
  return differences;
}

}  // namespace stoker
