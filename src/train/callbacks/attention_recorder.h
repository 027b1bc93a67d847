#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <stoker/train/callbacks/attention.h>

namespace stoker {

class ReportCallback;

/// One batch on its way through the model.
struct WatchedBatch {
  const CallbackContext& context;
  std::shared_ptr<const std::vector<std::shared_ptr<Callback>>> callbacks;
  const Batch& batch;
  /// Unset in training.
  std::optional<std::string_view> metric_key_prefix{};
};

/// Calls `run`, under the eyes of any `AttentionCallback` that wants this batch. The Trainer passes every training
/// batch through here, and the first of each evaluation. Hooks exist only within this call, so no failure leaves one
/// behind.
ModelOutput run_watching_attention(const WatchedBatch& watched, const std::function<ModelOutput()>& run);

/// The work of an `AttentionCallback`.
class AttentionRecorder {
 public:
  explicit AttentionRecorder(AttentionCallbackOptions options);
  static AttentionRecorder* of(Callback& callback);

  ModelOutput watch(const WatchedBatch& watched, const std::function<ModelOutput()>& run);
  /// For a model that declares its layers, which need not run to be counted.
  static void check_declared_layers(const CallbackContext& context);

  void begin_run() { has_counted_layers_ = false; }
  void begin_step(bool may_be_logged);
  /// Hands out the maps of the latest step, if it was watched.
  void show_step(const CallbackContext& context) { show(context, std::exchange(step_maps_, {})); }

 private:
  void note_layer_count(const CallbackContext& context, int64_t count);
  void show(const CallbackContext& context, const std::vector<AttentionMap>& maps);

  AttentionCallbackOptions options_;
  std::weak_ptr<ReportCallback> report_;
  std::vector<AttentionMap> step_maps_;
  bool watches_step_ = false;
  bool has_counted_layers_ = false;
  bool warned_of_no_attention_ = false;
  bool warned_of_files_ = false;
};

}  // namespace stoker
