#pragma once

#include <chrono>
#include <optional>

#include <stoker/eval/metric.h>
#include <stoker/train/tracker.h>

#include "train/trackers/report_page.h"

namespace stoker {

/// Keeps `output_dir/report.html` up to date. Each log entry and each refresh costs the same however long the run is.
class ReportTracker final : public Tracker {
 public:
  void on_train_begin(const CallbackContext& context) override;
  void on_step_end(const CallbackContext& context) override;
  void on_log(const CallbackContext& context, const Metrics& logs) override;
  void on_log_text(const CallbackContext& context, std::string_view name, std::string_view text) override;
  void on_log_images(const CallbackContext& context, std::string_view name,
                     const std::vector<LoggedImage>& images) override;
  void on_predict(const CallbackContext& context, const Metrics& metrics) override;
  void on_train_end(const CallbackContext& context) override;
  void on_cleanup(const CallbackContext& context) noexcept override;
  std::string state_key() const override { return "stoker::ReportCallback"; }
  void save_state(SavedState& state) const override;
  void load_state(const SavedState& state) override;

  /// Takes the maps of one batch, which appear at the next refresh.
  void show_attention(const std::vector<AttentionMap>& maps);
  /// Takes the counts of the pass that has just ended, which also appear at the next refresh.
  void show_confusions(const ConfusionMatrix& matrix, const std::string& split, int64_t step);

 private:
  void refresh_if_due(const CallbackContext& context);
  void refresh(const CallbackContext& context) noexcept;

  Curves logged_;
  ReportContent content_;
  std::chrono::steady_clock::time_point next_refresh_;
  bool has_new_pictures_ = false;
  bool owns_file_ = false;
  bool has_warned_ = false;
};

}  // namespace stoker
