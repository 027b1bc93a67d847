#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "train/checkpointing/named_state.h"

namespace stoker {

/// Returns the verified checkpoint that `asked` names. "auto" is the newest complete one in `output_dir`, if any is.
std::optional<std::filesystem::path> find_checkpoint(const std::string& asked, const Context& context);

/// Loads only a checkpoint's weights, loss scale and global generator. Returns whether it had the generator.
bool load_weights_and_rng(const std::filesystem::path& checkpoint, const Context& context);

/// A verified checkpoint in memory, on its way into a run that has its optimizers and scheduler.
class Resume {
 public:
  Resume(std::filesystem::path checkpoint, const Context& context, const NamedState& named_state, Progress& progress,
         OptimizerSet& optimizers);

  const std::filesystem::path& path() const { return path_; }
  /// Throws, before the model or an optimizer is touched, where it does not fit or could not give an exact result.
  void check(const Callbacks& callbacks);
  /// Puts back the weights and every part. It makes the optimizers again where the saved run had unfrozen parameters.
  void restore();
  /// Puts back what repeating `on_train_begin` and `on_epoch_begin` may have disturbed.
  void restore_again();

 private:
  std::vector<std::string> part_differences() const;
  /// Returns the saved parts under `prefix` that the Trainer does not have.
  std::vector<std::string> unclaimed_parts(std::string_view prefix) const;
  void require_same_freezing(const std::string& doing) const;
  void warn_of_other_machine() const;
  void load_parts(bool with_progress);
  void keep_place_in_data() const;

  std::filesystem::path path_;
  const Context* context_;
  const NamedState* named_state_;
  Progress* progress_;
  OptimizerSet* optimizers_;
  CheckpointContents contents_;
  bool is_exact_ = true;
};

}  // namespace stoker
