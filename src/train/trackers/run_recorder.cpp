#include "train/trackers/run_recorder.h"

#include <utility>

#include "core/arguments/argument_table.h"
#include "core/messages/rethrow.h"
#include "train/trainer_parts.h"

namespace stoker {

void RunRecorder::on_train_begin(const CallbackContext& context) {
  restart_curves(context.state, curves_);
  status_ = RunStatus::Running;
  write(context);
}

void RunRecorder::on_step_end(const CallbackContext& context) {
  if (std::chrono::steady_clock::now() >= next_write_) {
    write(context);
  }
}

void RunRecorder::on_log(const CallbackContext& context, const Metrics& logs) {
  add_to_curves(logs, curves_);
  if (!context.state.in_training && status_ != RunStatus::Evaluated) {
    write(context);
  }
}

void RunRecorder::on_train_end(const CallbackContext& context) {
  status_ = context.state.interrupted ? RunStatus::Interrupted : RunStatus::Finished;
}

void RunRecorder::on_cleanup(const CallbackContext& context) noexcept {
  status_ = status_ == RunStatus::Running ? RunStatus::Failed : status_;
  write(context);
}

void RunRecorder::write(const CallbackContext& context) noexcept {
  try {
    if (!TrainerParts::of(context.trainer).checkpointer.has_lost_lock()) {
      const RunRecord record{.status = status_,
                             .stop_message = context.state.stop_message,
                             .step = context.state.logged_step(),
                             .settings = settings_of(context.args),
                             .curves = with_training_curve(curves_, context.trainer),
                             .watched_metric = context.state.best_metric_name};
      record.write(context.args.output_dir);
    }
  } catch (...) {
    if (!std::exchange(has_warned_, true)) {
      context.logger.warn("run.json cannot be written: " + current_error_message());
    }
  }
  next_write_ = std::chrono::steady_clock::now() + std::chrono::seconds(15);
}

}  // namespace stoker
