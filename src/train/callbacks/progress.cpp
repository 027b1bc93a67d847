#include <algorithm>
#include <cmath>
#include <string_view>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/train/callbacks/progress.h>

#include "core/messages/status_line.h"
#include "io/progress_line.h"

namespace stoker {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval{100};

bool can_redraw(std::FILE* stream) {
  if (stream == nullptr) {
    throw ArgumentError("the progress display's stream is null");
  }
  return redrawable_columns(stream) > 0;
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e12));
  return whole >= 3600 ? fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60)
                       : fmt::format("{}:{:02}", whole / 60, whole % 60);
}

std::string format_count(std::string_view label, int64_t done, int64_t total) {
  return total > 0 ? fmt::format("{} {}/{}", label, done, total) : fmt::format("{} {}", label, done);
}

std::optional<double> share_done(int64_t done, int64_t total) {
  return total > 0 ? std::optional(std::min(1.0, static_cast<double>(done) / static_cast<double>(total)))
                   : std::nullopt;
}

}  // namespace

ProgressCallback::ProgressCallback(const ProgressOptions& options)
    : options_(options), is_terminal_(can_redraw(options.stream)) {}

void ProgressCallback::on_init_end(const CallbackContext& context) {
  is_silent_ = !context.state.is_world_process_zero;
}

void ProgressCallback::on_train_begin(const CallbackContext& context) {
  is_silent_ = !context.state.is_world_process_zero;
  started_ = last_shown_ = Clock::now();
  first_step_ = last_step_shown_ = context.state.global_step;
  smoothed_loss_.reset();
  awaited_.reset();
}

void ProgressCallback::on_step_end(const CallbackContext& context) {
  if (!awaited_) {
    awaited_ = context.state.last_step;
  }
  if (awaited_->is_ready()) {  // The display never makes the host wait for an accelerator.
    if (const std::optional<double> loss = awaited_->loss(); loss && awaited_->outcome() == StepOutcome::Updated) {
      smoothed_loss_ = (0.9 * smoothed_loss_.value_or(*loss)) + (0.1 * *loss);
    }
    awaited_.reset();
  }
  if (is_due()) {
    show_training(context.state);
  }
}

void ProgressCallback::on_log(const CallbackContext& context, const Metrics& /*logs*/) {
  if (is_terminal_) {
    erase_status_line();
    if (context.state.in_training) {
      show_training(context.state);  // The logged line has taken its place.
    }
  }
}

void ProgressCallback::on_prediction_step(const CallbackContext& context, const PredictionStep& step) {
  if (step.batches_done == 1 && !context.state.in_training) {
    last_shown_ = Clock::now();
  }
  if (is_due()) {
    const int64_t total = step.num_batches.value_or(0);
    show(format_count(printable(step.metric_key_prefix), step.batches_done, total),
         share_done(step.batches_done, total), "");
  }
}

void ProgressCallback::on_predict(const CallbackContext& /*context*/, const Metrics& /*metrics*/) {
  erase_status_line();
}

void ProgressCallback::on_train_end(const CallbackContext& context) {
  if (is_terminal_ || last_step_shown_ != context.state.global_step) {
    show_training(context.state);
  }
  keep_status_line();
}

void ProgressCallback::on_cleanup(const CallbackContext& /*context*/) noexcept {
  keep_status_line();
}

bool ProgressCallback::is_due() const {
  return Clock::now() - last_shown_ >= (is_terminal_ ? kRedrawInterval : options_.line_interval);
}

void ProgressCallback::show_training(const TrainerState& state) {
  const double seconds = std::chrono::duration<double>(Clock::now() - started_).count();
  const double rate = static_cast<double>(state.global_step - first_step_) / std::max(seconds, 1e-9);
  std::string details;
  if (rate > 0) {
    details = rate >= 1 ? fmt::format("  {:.1f} steps/s", rate) : fmt::format("  {:.1f} s/step", 1 / rate);
    if (const auto tokens = static_cast<double>(state.num_input_tokens_seen); tokens > 0) {
      details += fmt::format("  {:.0f} tok/s", rate * tokens / static_cast<double>(state.global_step));
    }
    const int64_t steps_left = state.max_steps - state.global_step;
    details += steps_left > 0 ? fmt::format("  {} left", format_duration(static_cast<double>(steps_left) / rate))
                              : fmt::format("  in {}", format_duration(seconds));
  }
  if (smoothed_loss_) {
    details += fmt::format("  loss {:.4g}", *smoothed_loss_);
  }
  show(format_count("step", state.global_step, state.max_steps), share_done(state.global_step, state.max_steps),
       details);
  last_step_shown_ = state.global_step;
}

void ProgressCallback::show(const std::string& count, std::optional<double> share, const std::string& details) {
  last_shown_ = Clock::now();
  if (is_silent_) {
    return;
  }
  const std::string text =
      share ? fmt::format("{:3.0f}%  {}{}", std::floor(*share * 100), count, details) : count + details;
  if (!is_terminal_) {
    std::fputs((text + "\n").c_str(), options_.stream);
    std::fflush(options_.stream);
    return;
  }
  const size_t columns = redrawable_columns(options_.stream);
  // A fixed size keeps the bar's width as the numbers change.
  const size_t room_for_text = details.find("tok/s") != std::string::npos ? 76 : 62;
  std::string bar;
  if (share && columns >= room_for_text + 10) {
    const size_t width = std::min<size_t>(columns - room_for_text, 40);
    bar = fmt::format("[{:.<{}}] ", std::string(static_cast<size_t>(*share * static_cast<double>(width)), '#'), width);
  }
  draw_progress_line(options_.stream, bar + text);
}

}  // namespace stoker
