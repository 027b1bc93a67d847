#include <charconv>
#include <cstdlib>
#include <optional>
#include <string>

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <fmt/format.h>
#include <torch/version.h>

#include <stoker/core/error.h>
#include <stoker/runtime/device.h>

#include "core/messages/suggest.h"
#include "core/messages/text.h"
#include "runtime/distributed/launch.h"

namespace stoker {
namespace {

/// MPS has nothing like CUDA_VISIBLE_DEVICES of its own.
bool is_mps_visible() {
  const char* hidden = std::getenv("STOKER_HIDE_MPS");
  return at::hasMPS() && (hidden == nullptr || *hidden == '\0');
}

/// Describes the one kind of accelerator that this LibTorch is built for, and how many of them the machine has.
struct Accelerators {
  std::optional<at::DeviceType> type = at::accelerator::getAccelerator();
  int64_t count = type && (type != at::kMPS || is_mps_visible()) ? at::accelerator::deviceCount() : 0;

  std::string name() const { return type ? c10::DeviceTypeName(*type, /*lower_case=*/true) : ""; }

  std::string describe() const {
    if (!type) {
      return fmt::format("this LibTorch, {}, is built for the CPU alone", TORCH_VERSION);
    }
    const char* hint = count == 0 && type == at::kCUDA ? " (check the driver and CUDA_VISIBLE_DEVICES)" : "";
    return fmt::format("this LibTorch, {}, is built for cpu and {}, and this machine shows {} {} device{}{}",
                       TORCH_VERSION, name(), count, name(), count == 1 ? "" : "s", hint);
  }
};

/// A launcher may show each rank only its own GPU.
int64_t index_for_this_rank(const Accelerators& present) {
  if (present.count <= 1) {
    return 0;
  }
  return launch().world_size > 1 ? launch().local_rank : at::accelerator::getDeviceIndex();
}

int64_t read_device_index(std::string_view digits, std::string_view name) {
  int64_t index = -1;
  const char* const last = std::to_address(digits.end());
  const auto [end, error] = std::from_chars(std::to_address(digits.begin()), last, index);
  if (error != std::errc() || end != last || index < 0) {
    throw ArgumentError(fmt::format("device is '{}', but needs a number from 0 after the colon", shorten(name)));
  }
  return index;
}

}  // namespace

at::Device select_device(std::string_view name) {
  const std::string wanted = to_lower(trim(name));
  if (wanted == "cpu") {
    return at::kCPU;
  }
  const Accelerators present;
  if (wanted == "auto" && present.count == 0) {
    return at::kCPU;
  }
  const size_t colon = wanted.find(':');
  const std::string kind = wanted == "auto" ? present.name() : wanted.substr(0, colon);
  if (kind != "cuda" && kind != "mps" && (kind.empty() || kind != present.name())) {
    throw ArgumentError(unknown_name_message("device", name, {"auto", "cpu", "cuda", "cuda:N", "mps"}));
  }
  const bool is_numbered = colon != std::string::npos;
  const int64_t index = is_numbered ? read_device_index(wanted.substr(colon + 1), name) : index_for_this_rank(present);
  if (!present.type || kind != present.name() || index >= present.count) {
    const bool has_too_few = !is_numbered && index > 0 && kind == present.name();
    throw ArgumentError(fmt::format("device is '{}', but {}; {}", name, present.describe(),
                                    has_too_few ? fmt::format("local rank {} has none, so start fewer ranks", index)
                                                : "choose one that it has, or auto"));
  }
  return {*present.type, static_cast<at::DeviceIndex>(index)};
}

}  // namespace stoker
