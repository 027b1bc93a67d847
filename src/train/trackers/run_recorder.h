#pragma once

#include <chrono>

#include <stoker/train/tracker.h>

#include "train/trackers/run_record.h"

namespace stoker {

/// Keeps `output_dir/run.json` up to date, whatever `report_to` is, so that any run can be compared later.
class RunRecorder final : public Tracker {
 public:
  void on_train_begin(const CallbackContext& context) override;
  void on_step_end(const CallbackContext& context) override;
  void on_log(const CallbackContext& context, const Metrics& logs) override;
  void on_train_end(const CallbackContext& context) override;
  void on_cleanup(const CallbackContext& context) noexcept override;
  std::string state_key() const override { return "stoker::RunRecorder"; }

 private:
  void write(const CallbackContext& context) noexcept;

  RunStatus status_ = RunStatus::Evaluated;
  Curves curves_;
  std::chrono::steady_clock::time_point next_write_;
  bool has_warned_ = false;
};

}  // namespace stoker
