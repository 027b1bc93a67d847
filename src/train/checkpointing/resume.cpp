#include "train/checkpointing/resume.h"

#include <algorithm>
#include <utility>

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <stoker/checkpoint/checkpoint.h>
#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>

#include "checkpoint/model_description.h"
#include "core/json/json_values.h"
#include "core/messages/rethrow.h"
#include "runtime/platform/paths.h"
#include "train/checkpointing/rank_parts.h"

namespace stoker {

std::optional<std::filesystem::path> find_checkpoint(const std::string& asked, const Context& context) {
  const std::string& output_dir = context.args().output_dir;
  if (asked == "auto" && output_dir.empty()) {
    throw ArgumentError("resume_from_checkpoint is auto, but there is no output_dir to look in");
  }
  const JsonObject found = context.ranks().ask_main("looking for the checkpoint to resume", [&]() -> JsonObject {
    if (asked != "auto") {
      verify_checkpoint(asked);
      return {{"path", asked}};
    }
    const std::optional<std::filesystem::path> last = get_last_checkpoint(output_dir, context.logger());
    return last ? JsonObject{{"path", last->string()}} : JsonObject();
  });
  if (found.empty()) {
    context.logger().info(fmt::format("no checkpoint in '{}'; the run starts afresh", output_dir));
    return std::nullopt;
  }
  return found.get<std::string>("path");
}

bool load_weights_and_rng(const std::filesystem::path& checkpoint, const Context& context) {
  verify_checkpoint(checkpoint);
  CheckpointContents contents = CheckpointContents::read(checkpoint);
  keep_own_parts(context.ranks(), contents);
  try {
    check_description_in(checkpoint, context.model());
    load_state_dict(context.model(), contents.weights);
  } catch (const ModelError&) {
    rethrow_as<ModelError>(fmt::format("loading '{}'", to_utf8(checkpoint)));
  }
  if (context.config().grad_scaler && contents.parts.contains(kScalerPart)) {
    context.config().grad_scaler->load_state(contents.parts[kScalerPart]);
  }
  const bool has_rng = context.args().manage_global_rng && !is_empty(contents.parts[kGlobalRngPart]);
  if (has_rng) {
    restore_global_rng(contents.parts[kGlobalRngPart].tensors, device_of(context.model()));
  }
  return has_rng;
}

Resume::Resume(std::filesystem::path checkpoint, const Context& context, const NamedState& named_state,
               Progress& progress, OptimizerSet& optimizers)
    : path_(std::move(checkpoint)),
      context_(&context),
      named_state_(&named_state),
      progress_(&progress),
      optimizers_(&optimizers),
      contents_(CheckpointContents::read(path_)) {
  keep_own_parts(context.ranks(), contents_);
  named_state.rekey_callback_parts(contents_.parts);
}

void Resume::check(const Callbacks& callbacks) {
  const std::string doing = fmt::format("resuming from '{}'", to_utf8(path_));
  try {
    check_description_in(path_, context_->model());
    load_state_dict(context_->model(), contents_.weights, {.dry_run = true});
  } catch (const ModelError&) {
    rethrow_as<ModelError>(doing);
  }
  require_same_freezing(doing);
  Scheduler& scheduler = optimizers_->scheduler();
  std::vector<std::string> differences = part_differences();
  try {
    scheduler.load_state(contents_.parts[kSchedulerPart]);
  } catch (const Error& error) {
    differences.push_back(fmt::format("the schedule cannot take its saved state: {}", error.what()));
  }
  const TrainingArguments& args = context_->args();
  const TrainerState& state = progress_->state;
  const bool stops_early = std::ranges::any_of(callbacks, &Callback::acts_on_evaluations);
  const auto has_scalar = [&](const Metrics& entry) {
    return entry.contains("loss") && entry.contains(args.metric_for_best_model.value_or(""));
  };
  const EvaluationUse use{.steer_the_run = args.load_best_model_at_end || scheduler.needs_metric() || stops_early,
                          .was_at_its_end = contents_.trainer_state.global_step == contents_.trainer_state.max_steps,
                          .are_training_logs = args.eval_strategy == IntervalStrategy::No &&
                                               std::ranges::any_of(contents_.trainer_state.log_history, has_scalar)};
  std::ranges::move(named_state_->settings().differences_from(contents_.settings, use),
                    std::back_inserter(differences));
  if (state.max_steps > 0 && contents_.trainer_state.global_step > state.max_steps) {
    differences.push_back(fmt::format("it is at step {}, but this run has only {}", contents_.trainer_state.global_step,
                                      state.max_steps));
  }

  is_exact_ = differences.empty();
  if (!is_exact_) {
    const std::string message =
        fmt::format("{} cannot give the result of an unbroken run: {}", doing, fmt::join(differences, "; "));
    if (!args.allow_inexact_resume) {
      throw ArgumentError(message +
                          ". Undo that, or set allow_inexact_resume to go on. To start afresh, choose another "
                          "output_dir, or set resume_from_checkpoint to none and overwrite_output_dir to true");
    }
    context_->logger().warn(message);
  }
  for (const std::string& name : unclaimed_parts(kCallbackPartPrefix)) {
    context_->logger().warn(fmt::format("the checkpoint has state for '{}', which this run lacks", name));
  }
  warn_of_other_machine();
}

/// The checkpoint says which parameters train, so other patterns could not take effect even in an inexact resume.
void Resume::require_same_freezing(const std::string& doing) const {
  const nlohmann::json& saved = member(contents_.settings.json(), "arguments");
  const nlohmann::json own = context_->args().to_json().json();
  for (const char* name : {"freeze", "freeze_except"}) {
    if (const nlohmann::json before = saved.value(name, nlohmann::json::array()); before != own[name]) {
      throw ArgumentError(
          fmt::format("{}: {} was {}, and cannot change within a run; to end the freezing, set "
                      "unfreeze_after_steps and allow_inexact_resume",
                      doing, name, dump_json(before)));
    }
  }
}

void Resume::warn_of_other_machine() const {
  const std::string device = c10::DeviceTypeName(context_->device().type(), /*lower_case=*/true);
  if (const std::string before = contents_.settings.json().value("device_type", device); before != device) {
    context_->logger().warn(fmt::format(
        "the checkpoint was made on {}, and this run is on {}, so its random numbers and last bits will differ", before,
        device));
  }
  if (const auto threads = contents_.settings.get<int64_t>("num_threads"); threads != at::get_num_threads()) {
    context_->logger().warn(
        fmt::format("the checkpoint was made with {} threads, and this run has {}, so its last bits may differ",
                    threads, at::get_num_threads()));
  }
  const JsonObject own = named_state_->settings().to_json();
  for (const auto& [key, what] :
       {std::pair("cpu_capability", "the instruction set"), {"libtorch_version", "LibTorch"}}) {
    const auto now = own.get<std::string>(key);
    if (const std::string before = contents_.settings.json().value(key, now); before != now) {
      context_->logger().warn(fmt::format(
          "the checkpoint was made with {} {}, and this run has {}, so its last bits may differ", what, before, now));
    }
  }
}

std::vector<std::string> Resume::part_differences() const {
  std::vector<std::string> differences;
  for (const SavedPart& part : named_state_->parts()) {
    if (part.kind != SavedPart::Kind::Optional && !contents_.parts.contains(part.name)) {
      differences.push_back(fmt::format("it has no state for '{}'{}", part.name,
                                        part.kind == SavedPart::Kind::Optimizer ? ", as under save_only_model" : ""));
    }
  }
  for (const std::string& name : unclaimed_parts(kUserPartPrefix)) {
    differences.push_back(fmt::format("it has state for '{}', which is not registered", name));
  }
  return differences;
}

std::vector<std::string> Resume::unclaimed_parts(std::string_view prefix) const {
  std::vector<std::string> names;
  const std::vector<SavedPart> parts = named_state_->parts();
  for (const auto& [name, state] : contents_.parts) {
    if (name.starts_with(prefix) && std::ranges::count(parts, name, &SavedPart::name) == 0) {
      names.push_back(name);
    }
  }
  return names;
}

void Resume::restore() {
  if (const auto part = contents_.parts.find(kTrainablePart);
      part != contents_.parts.end() && !is_empty(part->second)) {
    if (const std::optional<NameList> names = optimizers_->trainable().optimized_otherwise(part->second)) {
      optimizers_->remake_optimizers(*names);
    }
  }
  load_parts(/*with_progress=*/true);
  load_state_dict(context_->model(),
                  contents_.weights);  // The weights come last, so that a part that fails leaves them as they were.
  TrainerState& state = progress_->state;
  TrainerState& saved = contents_.trainer_state;
  state.global_step = saved.global_step;
  state.epoch = saved.epoch;
  state.log_history = std::move(saved.log_history);
  state.best_metric = saved.best_metric;
  state.best_global_step = saved.best_global_step;
  state.best_model_checkpoint = saved.best_model_checkpoint;
  state.resumed = true;
  keep_place_in_data();
}

void Resume::restore_again() {
  load_parts(/*with_progress=*/false);
  load_state_dict(context_->model(), contents_.weights);
}

void Resume::load_parts(bool with_progress) {
  for (const SavedPart& part : named_state_->parts()) {
    const auto found = contents_.parts.find(part.name);
    if (found == contents_.parts.end() || (part.name == kProgressPart && !with_progress) ||
        (part.kind == SavedPart::Kind::Optional && is_empty(found->second))) {
      continue;
    }
    found->second.keep_settings = !is_exact_;
    try {
      part.stateful->load_state(found->second);
    } catch (const std::exception&) {
      const std::string doing = fmt::format("restoring '{}' from '{}'", part.name, to_utf8(path_));
      if (!context_->args().allow_inexact_resume || part.name == kProgressPart) {
        if (part.name != kProgressPart && !is_library_error()) {
          throw;
        }
        rethrow_as<ArgumentError>(doing);
      }
      context_->logger().warn(fmt::format("{} failed, so it starts afresh: {}", doing, current_error_message()));
      contents_.parts.erase(found);
    }
  }
}

/// Under another batch size or number of ranks, the same samples are another number of batches.
void Resume::keep_place_in_data() const {
  Progress& progress = *progress_;
  const int64_t samples_done =
      progress.batches_in_epoch * contents_.trainer_state.train_batch_size * saved_world_size(contents_);
  progress.batches_in_epoch = std::min(samples_done / (progress_->state.train_batch_size * context_->ranks().size()),
                                       progress.epoch_size.batches.value_or(INT64_MAX));
}

}  // namespace stoker
