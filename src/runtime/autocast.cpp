#include <ATen/autocast_mode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/runtime/autocast.h>

namespace stoker {

std::optional<at::ScalarType> autocast_dtype(at::DeviceType device_type) {
  const bool is_on = at::autocast::is_autocast_available(device_type) && at::autocast::is_autocast_enabled(device_type);
  return is_on ? std::optional(at::autocast::get_autocast_dtype(device_type)) : std::nullopt;
}

AutocastScope::AutocastScope(at::DeviceType device_type, std::optional<at::ScalarType> dtype)
    : device_type_(device_type), changes_state_(dtype || autocast_dtype(device_type)) {
  if (!changes_state_) {
    return;
  }
  if (dtype && (!at::autocast::is_autocast_available(device_type) || (dtype != at::kHalf && dtype != at::kBFloat16))) {
    throw ArgumentError(fmt::format("there is no autocast to {} on {}; use bfloat16 or float16, on cpu, cuda or mps",
                                    c10::toString(*dtype), c10::DeviceTypeName(device_type, /*lower_case=*/true)));
  }
  was_enabled_ = at::autocast::is_autocast_enabled(device_type);
  was_caching_ = at::autocast::is_autocast_cache_enabled();
  earlier_dtype_ = at::autocast::get_autocast_dtype(device_type);
  at::autocast::set_autocast_enabled(device_type, dtype.has_value());
  at::autocast::set_autocast_dtype(device_type, dtype.value_or(earlier_dtype_));
  at::autocast::set_autocast_cache_enabled(false);
}

AutocastScope::~AutocastScope() {
  if (changes_state_) {
    at::autocast::set_autocast_enabled(device_type_, was_enabled_);
    at::autocast::set_autocast_dtype(device_type_, earlier_dtype_);
    at::autocast::set_autocast_cache_enabled(was_caching_);
  }
}

}  // namespace stoker
