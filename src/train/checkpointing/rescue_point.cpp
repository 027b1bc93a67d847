#include "train/checkpointing/rescue_point.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/messages/rethrow.h"
#include "core/tensors/tensor_encoding.h"
#include "runtime/platform/paths.h"

namespace stoker {
namespace {

// A user's state that is slow to read must not slow the run down, so reading it at each step has a budget.
constexpr double kFreeReadingSeconds = 0.05;
constexpr double kMaxReadingShare = 0.02;

int64_t sum_of_versions(const std::vector<at::Tensor>& tensors) {
  int64_t sum = 0;
  for (const at::Tensor& tensor : tensors) {
    sum += tensor.defined() && !tensor.is_inference() ? tensor._version() : 0;
  }
  return sum;
}

bool is_users_own(const SavedPart& part) {
  return part.kind == SavedPart::Kind::User || (part.name.starts_with(kCallbackPartPrefix) &&
                                                !part.name.starts_with(std::string(kCallbackPartPrefix) + "stoker::"));
}

bool hold_the_same(const TensorDict::Entry& a, const TensorDict::Entry& b) {
  const bool are_both_defined = a.second.defined() && b.second.defined();
  return a.first == b.first && (a.second.is_same(b.second) || (are_both_defined && are_identical(a.second, b.second)));
}

}  // namespace

void RescuePoint::enable() {
  is_enabled_ = true;
  parameters_ = context_->model().named_parameters().tensors();
  buffers_ = context_->model().named_buffers().tensors();
  device_ = device_of(context_->model());
}

void RescuePoint::mark() {
  if (!is_enabled_) {
    return;
  }
  is_marked_ = true;
  parameter_versions_ = sum_of_versions(parameters_);
  buffer_versions_ = sum_of_versions(buffers_);
  if (context_->args().manage_global_rng) {
    rng_ = capture_global_rng(device_);
  }
  has_readings_ = seconds_reading_ < kFreeReadingSeconds + (kMaxReadingShare * clock_.seconds());
  if (has_readings_) {
    const Stopwatch clock;
    read_users_state();
    seconds_reading_ += clock.seconds();
  }
}

void RescuePoint::check_buffers() {
  if (const std::optional<int64_t> before = std::exchange(buffer_versions_, std::nullopt);
      before && before != sum_of_versions(buffers_)) {
    on_failure_skip_save("on_step_begin had changed a buffer");
  }
}

void RescuePoint::note_consistent() {
  is_marked_ = false;
  obstacle_ = nullptr;
}

std::optional<std::string> RescuePoint::rewind() {
  if (is_marked_) {
    check_buffers();
  }
  if (obstacle_ != nullptr || !is_marked_) {
    return obstacle_ != nullptr ? std::optional<std::string>(obstacle_) : std::nullopt;
  }
  if (sum_of_versions(parameters_) != parameter_versions_) {
    return "the step had changed weights already";
  }
  restore_global_rng(rng_, device_);
  return restore_users_state();
}

void RescuePoint::save_last_step(Checkpointer& checkpointer, int64_t step) noexcept {
  // With many ranks the others are elsewhere, or gone, and a checkpoint needs them all.
  if (!is_enabled_ || !context_->ranks().is_alone() || step == 0 || !checkpointer.saves_regularly()) {
    return;
  }
  const Logger& logger = context_->logger();
  try {
    if (const std::optional<std::string> obstacle = rewind()) {
      logger.warn(fmt::format("the run failed, and step {} cannot be saved exactly, since {}", step, *obstacle));
      return;
    }
    const std::filesystem::path checkpoint = checkpointer.save_after_failure();
    logger.warn(fmt::format("the run failed after step {}; resume from '{}'", step, to_utf8(checkpoint)));
  } catch (...) {
    logger.warn("the run failed, and so did saving its last step: " + current_error_message());
  }
}

void RescuePoint::read_users_state() {
  if (std::exchange(callbacks_read_, callbacks_->all()) != callbacks_->all()) {
    readings_.clear();
    for (SavedPart& part : named_state_->parts()) {
      if (is_users_own(part)) {
        readings_.push_back({.part = std::move(part)});
      }
    }
  }
  try {
    for (Reading& reading : readings_) {
      reading.state = reading.part.save();
      reading.versions = sum_of_versions(reading.state.tensors.tensors());
    }
  } catch (...) {
    has_readings_ = false;  // The error belongs to the next save, which will meet it too.
  }
}

std::optional<std::string> RescuePoint::restore_users_state() {
  if (!has_readings_) {
    return "your own state could not be read before that step; save_state failed, or is too slow to call at every step";
  }
  for (const auto& [part, before, versions] : readings_) {
    if (versions != sum_of_versions(before.tensors.tensors())) {
      return fmt::format("the step had changed the tensors of '{}'", part.name);
    }
    const SavedState now = part.save();
    if (now.values == before.values && std::ranges::equal(now.tensors, before.tensors, hold_the_same)) {
      continue;
    }
    if (is_empty(before)) {
      return fmt::format("the step had given '{}' its first state", part.name);
    }
    part.stateful->load_state(before);
  }
  return std::nullopt;
}

}  // namespace stoker
