#include <mutex>

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/mkldnn_rnn_layer.h>
#include <ATen/ops/zeros.h>
#include <c10/core/InferenceMode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/runtime/autocast.h>

#include "runtime/device/autocast_depth.h"

namespace stoker {
namespace {

thread_local int open_autocast_scopes = 0;

/// On Arm, oneDNN reports float16 as supported but has no LSTM for it, so only a trial tells.
bool onednn_runs_lstm(at::ScalarType dtype) try {
  constexpr int64_t kLstmMode = 2;
  const c10::InferenceMode as_in_training(false);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const at::Tensor gates = at::zeros({4, 1}, dtype);
  const at::Tensor state = gates.slice(0, 0, 1);
  at::mkldnn_rnn_layer(state.unsqueeze(0), gates, gates, gates.flatten(), gates.flatten(), state, state,
                       /*reverse=*/false, {}, kLstmMode, /*hidden_size=*/1, /*num_layers=*/1, /*has_biases=*/true,
                       /*bidirectional=*/false, /*batch_first=*/false, /*train=*/true);
  return true;
} catch (const std::exception&) {
  return false;
}

/// Also returns true if this LibTorch has no oneDNN.
bool onednn_supports(at::ScalarType dtype) {
  const auto ask = [](const char* name, at::ScalarType asked) {
    const auto question = c10::Dispatcher::singleton().findSchema({name, ""});
    return !question || (question->typed<bool()>().call() && onednn_runs_lstm(asked));
  };
  static const bool has_bfloat16 = ask("mkldnn::_is_mkldnn_bf16_supported", at::kBFloat16);
  static const bool has_float16 = ask("mkldnn::_is_mkldnn_fp16_supported", at::kHalf);
  return dtype == at::kBFloat16 ? has_bfloat16 : has_float16;
}

/// The switch is process-wide, so the first scope turns it off and the last scope restores it.
void count_scopes_without_onednn(int change) {
  static std::mutex mutex;
  static int scopes = 0;
  static bool was_enabled = false;
  const std::scoped_lock lock(mutex);
  was_enabled = scopes == 0 ? at::globalContext().userEnabledMkldnn() : was_enabled;
  scopes += change;
  at::globalContext().setUserEnabledMkldnn(scopes == 0 && was_enabled);
}

}  // namespace

int autocast_depth() {
  return open_autocast_scopes;
}

std::optional<at::ScalarType> autocast_dtype(at::DeviceType device_type) {
  const bool is_on = at::autocast::is_autocast_available(device_type) && at::autocast::is_autocast_enabled(device_type);
  return is_on ? std::optional(at::autocast::get_autocast_dtype(device_type)) : std::nullopt;
}

AutocastScope::AutocastScope(at::DeviceType device_type, std::optional<at::ScalarType> dtype)
    : device_type_(device_type), changes_state_(dtype || autocast_dtype(device_type)) {
  if (dtype && (!at::autocast::is_autocast_available(device_type) || (dtype != at::kHalf && dtype != at::kBFloat16))) {
    throw ArgumentError(fmt::format("there is no autocast to {} on {}; use bfloat16 or float16, on cpu, cuda or mps",
                                    c10::toString(*dtype), c10::DeviceTypeName(device_type, /*lower_case=*/true)));
  }
  ++open_autocast_scopes;
  if (!changes_state_) {
    return;
  }
  was_enabled_ = at::autocast::is_autocast_enabled(device_type);
  was_caching_ = at::autocast::is_autocast_cache_enabled();
  earlier_dtype_ = at::autocast::get_autocast_dtype(device_type);
  at::autocast::set_autocast_enabled(device_type, dtype.has_value());
  at::autocast::set_autocast_dtype(device_type, dtype.value_or(earlier_dtype_));
  at::autocast::set_autocast_cache_enabled(false);
  // LibTorch's LSTM chooses oneDNN before autocast casts its input, and then fails on a processor that lacks the dtype.
  avoids_onednn_ = dtype && device_type == at::kCPU && !onednn_supports(*dtype);
  if (avoids_onednn_) {
    count_scopes_without_onednn(1);
  }
}

AutocastScope::~AutocastScope() {
  --open_autocast_scopes;
  if (avoids_onednn_) {
    count_scopes_without_onednn(-1);
  }
  if (changes_state_) {
    at::autocast::set_autocast_enabled(device_type_, was_enabled_);
    at::autocast::set_autocast_dtype(device_type_, earlier_dtype_);
    at::autocast::set_autocast_cache_enabled(was_caching_);
  }
}

}  // namespace stoker
