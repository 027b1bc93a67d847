#include "train/trackers/report.h"

#include <utility>

#include <stoker/core/error.h>
#include <stoker/core/saved_state.h>
#include <stoker/io/text_file.h>

#include "core/json/json_values.h"
#include "core/messages/rethrow.h"
#include "io/files/file.h"
#include "train/trackers/report_confusions.h"
#include "train/trainer_parts.h"

namespace stoker {
namespace {

constexpr std::chrono::seconds kRefreshInterval{5};
constexpr size_t kMaxConfusionMatrices = 8;
constexpr size_t kMaxTexts = 50;
constexpr size_t kMaxTextBytes = 100'000;

}  // namespace

void ReportTracker::on_train_begin(const CallbackContext& context) {
  restart_curves(context.state, logged_);
  content_.status = RunStatus::Running;
  content_.unused_arguments = TrainerParts::of(context.trainer).unused_arguments.reasons();
  owns_file_ = true;
  refresh(context);
}

void ReportTracker::on_step_end(const CallbackContext& context) {
  refresh_if_due(context);
}

void ReportTracker::on_log(const CallbackContext& context, const Metrics& logs) {
  add_to_curves(logs, logged_);
  refresh_if_due(context);
}

void ReportTracker::on_log_text(const CallbackContext& context, std::string_view name, std::string_view text) {
  if (const std::string key(name.substr(0, 200)); content_.texts.size() < kMaxTexts || content_.texts.contains(key)) {
    content_.texts[key] = std::string(text.substr(0, kMaxTextBytes)) + (text.size() > kMaxTextBytes ? " [...]" : "");
  }
  refresh_if_due(context);
}

void ReportTracker::on_log_images(const CallbackContext& context, std::string_view name,
                                  const std::vector<LoggedImage>& images) {
  content_.images.replace(name, images);
  refresh_if_due(context);
}

void ReportTracker::show_confusions(const ConfusionMatrix& matrix, const std::string& split, int64_t step) {
  if (content_.confusions.size() >= kMaxConfusionMatrices && !content_.confusions.contains(split)) {
    return;
  }
  if (std::string card = render_confusions(matrix, split, step); !card.empty()) {
    content_.confusions[split] = std::move(card);
    has_new_pictures_ = true;
  }
}

void ReportTracker::show_attention(const std::vector<AttentionMap>& maps) {
  content_.attention.replace(maps);
  has_new_pictures_ = true;
}

void ReportTracker::on_predict(const CallbackContext& context, const Metrics& /*metrics*/) {
  if (has_new_pictures_) {
    refresh_if_due(context);
  }
}

void ReportTracker::on_train_end(const CallbackContext& context) {
  content_.status = context.state.interrupted ? RunStatus::Interrupted : RunStatus::Finished;
}

void ReportTracker::on_cleanup(const CallbackContext& context) noexcept {
  if (content_.status == RunStatus::Running) {
    content_.status = RunStatus::Failed;
  }
  refresh(context);
}

void ReportTracker::refresh_if_due(const CallbackContext& context) {
  if (!context.state.in_training || std::chrono::steady_clock::now() >= next_refresh_) {
    refresh(context);
  }
}

void ReportTracker::refresh(const CallbackContext& context) noexcept {
  try {
    if (TrainerParts::of(context.trainer).checkpointer.has_lost_lock()) {
      throw IoError("another run has taken over output_dir");
    }
    // A Trainer that only evaluates must not replace the report of the run that trained the model.
    const std::filesystem::path folder = context.args.output_dir;
    content_.curves = with_training_curve(logged_, context.trainer);
    owns_file_ = owns_file_ || !path_exists(folder / "report.html");
    write_text_file(folder / (owns_file_ ? "report.html" : "evaluation.html"),
                    render_report(content_, context.args, context.state));
  } catch (...) {
    if (!std::exchange(has_warned_, true)) {
      context.logger.warn("the report cannot be written: " + current_error_message());
    }
  }
  has_new_pictures_ = false;
  next_refresh_ = std::chrono::steady_clock::now() + kRefreshInterval;
}

void ReportTracker::save_state(SavedState& state) const {
  // The curves come back from the log, and a confusion matrix with the next evaluation.
  if (!content_.texts.empty() || !content_.attention.empty() || !content_.images.empty()) {
    nlohmann::json values = {{"texts", content_.texts}, {"attention", content_.attention.save(state.tensors)}};
    if (!content_.images.empty()) {
      values["images"] = content_.images.save(state.tensors);
    }
    state.values = JsonObject::from_json(std::move(values));
  }
}

void ReportTracker::load_state(const SavedState& state) {
  const nlohmann::json texts = state.values.json().value("texts", nlohmann::json::object());
  content_.texts.clear();
  for (const auto& item : texts.items()) {
    content_.texts[item.key()] = read_json_as<std::string>(item.value(), item.key());
  }
  content_.attention.load(state.values.json().value("attention", nlohmann::json::array()), state.tensors);
  content_.images.load(state.values.json().value("images", nlohmann::json::object()), state.tensors);
}

}  // namespace stoker
