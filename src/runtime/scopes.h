#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include <c10/core/DeviceGuard.h>
#include <c10/core/InferenceMode.h>

#include <stoker/core/model.h>
#include <stoker/core/training_arguments.h>
#include <stoker/runtime/autocast.h>

namespace stoker {

/// Runs an action on leaving the scope, however that happens.
class ScopeExit {
 public:
  /// An empty action does nothing.
  explicit ScopeExit(std::function<void()> action) : action_(std::move(action)) {}
  ScopeExit(const ScopeExit&) = delete;
  ScopeExit& operator=(const ScopeExit&) = delete;
  ~ScopeExit() {
    if (action_) {
      action_();
    }
  }

 private:
  std::function<void()> action_;
};

/// Lifts the host's `InferenceMode` or `NoGradGuard` on this thread.
class AutogradScope {
  c10::InferenceMode off_{false};  // Also turns gradient mode on.
};

/// Sets LibTorch's thread count, where one is given, and puts the host's back.
[[nodiscard]] ScopeExit thread_count_scope(std::optional<int64_t> count);

/// Sets LibTorch's process-wide use of TensorFloat-32, where a choice is given, and puts the host's back.
[[nodiscard]] ScopeExit tf32_scope(std::optional<bool> allowed);

/// LibTorch's state for the length of one public call.
class CallScope {
 public:
  CallScope(const TrainingArguments& args, at::Device device)
      : threads_(thread_count_scope(args.num_threads)),
        tf32_(tf32_scope(args.tf32)),
        device_(device.is_cpu() ? std::nullopt : std::optional(device)),
        autocast_(device.type(), std::nullopt) {}

 private:
  AutogradScope autograd_;
  ScopeExit threads_;
  ScopeExit tf32_;
  c10::OptionalDeviceGuard device_;
  AutocastScope autocast_;
};

/// Puts the model in evaluation mode, and afterwards each part back in the mode it had.
[[nodiscard]] ScopeExit evaluation_mode_scope(Model& model);

/// The state of LibTorch's global generators for the CPU and for `device`, each under its device type's name.
TensorDict capture_global_rng(at::Device device);
/// Passes over a generator that `states` lacks, as it does after a move to another kind of device.
void restore_global_rng(const TensorDict& states, at::Device device);

}  // namespace stoker
