#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include <stoker/io/tensorboard.h>
#include <stoker/train/tracker.h>

namespace stoker {

/// Writes `output_dir/runs`. Checkpoints store its file's length, so that a resumed run can cut off the rest.
class TensorBoardTracker final : public Tracker {
 public:
  void on_train_begin(const CallbackContext& context) override;
  void on_pre_optimizer_step(const CallbackContext& context) override;
  void on_log(const CallbackContext& context, const Metrics& logs) override;
  void on_log_text(const CallbackContext& context, std::string_view name, std::string_view text) override;
  void on_log_images(const CallbackContext& context, std::string_view name,
                     const std::vector<LoggedImage>& images) override;
  void on_train_end(const CallbackContext& context) override;
  std::string state_key() const override { return "stoker::TensorBoardCallback"; }
  void save_state(SavedState& state) const override;
  void load_state(const SavedState& state) override;

 private:
  /// Warns if an event cannot be written, and lets the run go on. The next call tries again.
  void write(const CallbackContext& context, const std::function<void()>& action);
  void start(const CallbackContext& context);
  void open(const CallbackContext& context, const std::filesystem::path& folder);
  bool cut_back_to_checkpoint(const std::filesystem::path& folder) const;
  void add_scalars(const Metrics& logs, int64_t step);

  std::unique_ptr<TensorBoardWriter> writer_;
  bool needs_start_ = false;
  bool has_the_past_ = false;
  bool replaces_files_ = false;
  bool is_failing_ = false;
  int64_t last_epoch_step_ = -1;
  std::string saved_file_;
  int64_t saved_bytes_ = 0;
};

}  // namespace stoker
