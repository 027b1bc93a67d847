#include "runtime/scopes.h"

#include <mutex>

#include <ATen/Context.h>
#include <ATen/Parallel.h>

namespace stoker {

ScopeExit thread_count_scope(std::optional<int64_t> count) {
  if (!count || *count == at::get_num_threads()) {
    return ScopeExit({});
  }
  const int before = at::get_num_threads();
  at::set_num_threads(static_cast<int>(*count));
  return ScopeExit([before] { at::set_num_threads(before); });
}

ScopeExit evaluation_mode_scope(Model& model) {
  std::vector<bool> before = model.modes();
  model.set_training(false);
  return ScopeExit([&model, before = std::move(before)] { model.restore_modes(before); });
}

GlobalRngState::GlobalRngState(at::Device device) {
  const auto capture = [this](at::Device owner) {
    at::Generator generator = at::globalContext().defaultGenerator(owner);
    const std::scoped_lock lock(generator.mutex());
    states_.emplace_back(owner, generator.get_state());
  };
  capture(at::kCPU);
  if (!device.is_cpu()) {
    capture(device);
  }
}

void GlobalRngState::restore() const {
  for (const auto& [device, state] : states_) {
    at::Generator generator = at::globalContext().defaultGenerator(device);
    const std::scoped_lock lock(generator.mutex());
    generator.set_state(state);
  }
}

}  // namespace stoker
