#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include <c10/core/InferenceMode.h>

#include <stoker/core/model.h>
#include <stoker/runtime/autocast.h>

#include "runtime/scope_exit.h"

namespace stoker {

/// Suspends the host's `InferenceMode` or `NoGradGuard` on this thread.
class AutogradScope {
  c10::InferenceMode off_{false};  // This also turns gradient mode on.
};

/// Sets LibTorch's thread count, if one is given, and restores the host's afterwards.
[[nodiscard]] ScopeExit thread_count_scope(std::optional<int64_t> count);

/// Turns TF32 on or off for the whole process, if a choice is given, and restores the host's setting afterwards.
[[nodiscard]] ScopeExit tf32_scope(std::optional<bool> allowed);

/// Makes the whole process use deterministic algorithms, if wanted, and restores the host's settings afterwards. An
/// operator that has none then throws. This also turns cuDNN's benchmark off.
[[nodiscard]] ScopeExit full_determinism_scope(bool wanted);

/// Turns cuDNN's search for the fastest convolution on or off for the whole process, if a choice is given, and restores
/// the host's setting afterwards.
[[nodiscard]] ScopeExit cudnn_benchmark_scope(std::optional<bool> enabled);

/// Puts the model in evaluation mode, and afterwards restores each submodule's own mode.
[[nodiscard]] ScopeExit evaluation_mode_scope(Model& model);

/// Returns the states of LibTorch's global generators for the CPU and for `device`, keyed by device type. A state that
/// is read while a CUDA graph is being captured says nothing about the graph's replays.
TensorDict capture_global_rng(at::Device device);
/// Skips a generator that `states` lacks, which happens when a run resumes on another kind of device.
void restore_global_rng(const TensorDict& states, at::Device device);

}  // namespace stoker
