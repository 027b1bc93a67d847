#include "train/trackers/tensorboard.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/saved_state.h>

#include "core/arguments/argument_table.h"
#include "core/json/json_values.h"
#include "io/files/file.h"
#include "io/tensorboard/event_files.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

std::string hugging_face_tag(const std::string& name) {
  for (const std::string group : {"eval", "test", "train_set"}) {
    if (name.starts_with(group + "_")) {
      return group + "/" + name.substr(group.size() + 1);
    }
  }
  return "train/" + name;
}

fs::path runs_folder(const CallbackContext& context) {
  return fs::path(context.args.output_dir) / "runs";
}

/// A later call whose steps count from 0 again is a run of its own to TensorBoard.
fs::path folder_of_run(const CallbackContext& context) {
  const TrainerState& state = context.state;
  const bool is_apart = state.past_steps > 0 && !state.incremental_logging;
  return is_apart ? runs_folder(context) / fmt::format("from-step-{}", state.past_steps) : runs_folder(context);
}

void remove_event_files(const fs::path& folder) {
  for (const std::string& name : list_event_files(folder)) {
    remove_tree(folder / name);
  }
}

/// Another run's curves stay, as a run of their own beside the new one.
void move_event_files_aside(const fs::path& folder) {
  const std::vector<std::string> names = list_event_files(folder);
  int number = 1;
  while (!names.empty() && path_exists(folder / fmt::format("earlier-{}", number))) {
    ++number;
  }
  for (const std::string& name : names) {
    const fs::path aside = folder / fmt::format("earlier-{}", number);
    make_writable_folder(aside);
    rename_durably(folder / name, aside / name);
  }
}

}  // namespace

void TensorBoardTracker::on_train_begin(const CallbackContext& context) {
  const TrainerState& state = context.state;
  const fs::path folder = folder_of_run(context);
  const bool has_own_file_there = writer_ && writer_->path().parent_path() == folder;
  const bool goes_on = !state.resumed && state.past_steps > 0 && state.incremental_logging;
  if (goes_on && has_own_file_there) {
    return;
  }
  writer_ = nullptr;
  replaces_files_ =
      has_own_file_there || state.resumed || context.args.overwrite_output_dir || context.args.resume_from_checkpoint;
  has_the_past_ = goes_on;
  needs_start_ = true;
  write(context, [] {});
}

void TensorBoardTracker::start(const CallbackContext& context) {
  const TrainerState& state = context.state;
  const fs::path folder = folder_of_run(context);
  has_the_past_ = has_the_past_ || (state.resumed && cut_back_to_checkpoint(folder));
  if (!has_the_past_) {
    replaces_files_ ? remove_event_files(folder) : move_event_files_aside(folder);
    replaces_files_ = true;  // Where the rest fails, only this run's files are left for the next try.
    last_epoch_step_ = -1;
  }
  open(context, folder);
  needs_start_ = false;
  writer_->mark_restart(has_the_past_ ? state.logged_step() + 1 : 0);
  if (!has_the_past_) {  // It comes after the mark, which discards earlier events of step 0.
    writer_->add_hyperparameters(hyperparameters_of(context.args));
  }
  for (size_t i = 0; !has_the_past_ && i < state.log_history.size(); ++i) {
    add_scalars(state.log_history[i], std::llround(state.log_history[i].at("step")));
  }
}

bool TensorBoardTracker::cut_back_to_checkpoint(const fs::path& folder) const {
  const std::vector<std::string> names = list_event_files(folder);
  const auto saved = std::ranges::find(names, saved_file_);
  if (saved == names.end() || std::cmp_less(size_or_zero(folder / *saved), saved_bytes_)) {
    return false;
  }
  std::for_each(saved + 1, names.end(), [&](const std::string& later) { remove_tree(folder / later); });
  std::error_code error;
  fs::resize_file(platform::extended(folder / *saved), static_cast<uintmax_t>(saved_bytes_), error);
  return !error;
}

void TensorBoardTracker::open(const CallbackContext& context, const fs::path& folder) {
  writer_ = std::make_unique<TensorBoardWriter>(folder);
  writer_->add_text("args", dump_json(context.args.to_json().json(), 2), context.state.logged_step());
}

void TensorBoardTracker::write(const CallbackContext& context, const std::function<void()>& action) {
  try {
    if (needs_start_) {
      start(context);  // It writes the whole log, which has the latest entry too.
    } else {
      if (!writer_) {  // No run has begun, so the step is 0, which would double back over a finished run's curves.
        const fs::path folder = runs_folder(context);
        open(context, list_event_files(folder).empty() ? folder : folder / "evaluation");
      }
      action();
    }
    writer_->flush();
    is_failing_ = false;
  } catch (const IoError& error) {
    if (!std::exchange(is_failing_, true)) {
      context.logger.warn(fmt::format("TensorBoard events wait until they can be written: {}", error.what()));
    }
  }
}

void TensorBoardTracker::add_scalars(const Metrics& logs, int64_t step) {
  for (const auto& [name, value] : logs) {
    if (name != "step" && (name != "epoch" || std::exchange(last_epoch_step_, step) != step)) {
      writer_->add_scalar(hugging_face_tag(name), value, step);
    }
  }
}

void TensorBoardTracker::on_pre_optimizer_step(const CallbackContext& context) {
  const int64_t interval = context.args.histogram_steps;
  if (interval == 0 || (context.state.global_step + 1) % interval != 0) {
    return;
  }
  write(context, [&] {
    const int64_t step = context.state.logged_step() + 1;
    for (const auto& [name, parameter] : context.model.named_parameters()) {
      if (parameter.grad().defined()) {
        writer_->add_histogram("weights/" + name, parameter, step);
        writer_->add_histogram("gradients/" + name, parameter.grad(), step);
      }
    }
  });
}

void TensorBoardTracker::on_log(const CallbackContext& context, const Metrics& logs) {
  write(context, [&] { add_scalars(logs, context.state.logged_step()); });
}

void TensorBoardTracker::on_log_text(const CallbackContext& context, std::string_view name, std::string_view text) {
  write(context, [&] { writer_->add_text(name, text, context.state.logged_step()); });
}

/// TensorBoard's images have no captions, so those become one text of the same name.
void TensorBoardTracker::on_log_images(const CallbackContext& context, std::string_view name,
                                       const std::vector<LoggedImage>& images) {
  write(context, [&] {
    const int64_t step = context.state.logged_step();
    std::string captions;
    for (size_t i = 0; i < images.size(); ++i) {
      const std::string tag = images.size() > 1 ? fmt::format("{}/{}", name, i) : std::string(name);
      writer_->add_image(tag, images[i].pixels, step);
      captions += images[i].caption.empty() ? "" : fmt::format("{}: {}\n", tag, images[i].caption);
    }
    if (!captions.empty()) {
      writer_->add_text(name, captions, step);
    }
  });
}

void TensorBoardTracker::on_train_end(const CallbackContext& context) {
  write(context, [] {});
}

void TensorBoardTracker::save_state(SavedState& state) const {
  if (writer_) {
    state.values = {{"file", to_utf8(writer_->path().filename())},
                    {"bytes", writer_->bytes_written()},
                    {"last_epoch_step", last_epoch_step_}};
  }
}

void TensorBoardTracker::load_state(const SavedState& state) {
  saved_file_ = state.values.get<std::string>("file");
  saved_bytes_ = state.values.get<int64_t>("bytes");
  last_epoch_step_ = state.values.get<int64_t>("last_epoch_step");
}

}  // namespace stoker
