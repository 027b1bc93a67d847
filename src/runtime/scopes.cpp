#include "runtime/scopes.h"

#include <mutex>

#include <ATen/Context.h>
#include <ATen/Parallel.h>

namespace stoker {
namespace {

template <class Visit>
void for_each_global_generator(at::Device device, const Visit& visit) {
  const auto visit_locked = [&](at::Device owner) {
    at::Generator generator = at::globalContext().defaultGenerator(owner);
    const std::scoped_lock lock(generator.mutex());
    visit(c10::DeviceTypeName(owner.type(), /*lower_case=*/true), generator);
  };
  visit_locked(at::kCPU);
  if (!device.is_cpu()) {
    visit_locked(device);
  }
}

}  // namespace

ScopeExit thread_count_scope(std::optional<int64_t> count) {
  if (!count || *count == at::get_num_threads()) {
    return ScopeExit({});
  }
  const int before = at::get_num_threads();
  at::set_num_threads(static_cast<int>(*count));
  return ScopeExit([before] { at::set_num_threads(before); });
}

ScopeExit tf32_scope(std::optional<bool> allowed) {
  if (!allowed) {
    return ScopeExit({});
  }
  const auto allow = [](bool in_products, bool in_convolutions) {
    at::globalContext().setAllowTF32CuBLAS(in_products);
    at::globalContext().setAllowTF32CuDNN(in_convolutions);
  };
  const bool products = at::globalContext().allowTF32CuBLAS();
  const bool convolutions = at::globalContext().allowTF32CuDNN();
  allow(*allowed, *allowed);
  return ScopeExit([=] { allow(products, convolutions); });
}

ScopeExit evaluation_mode_scope(Model& model) {
  std::vector<bool> before = model.modes();
  model.set_training(false);
  return ScopeExit([&model, before = std::move(before)] { model.restore_modes(before); });
}

TensorDict capture_global_rng(at::Device device) {
  TensorDict states;
  for_each_global_generator(device, [&](std::string name, const at::Generator& generator) {
    states.set(std::move(name), generator.get_state());
  });
  return states;
}

void restore_global_rng(const TensorDict& states, at::Device device) {
  for_each_global_generator(device, [&](const std::string& name, at::Generator& generator) {
    if (states.contains(name)) {
      generator.set_state(states[name]);
    }
  });
}

}  // namespace stoker
