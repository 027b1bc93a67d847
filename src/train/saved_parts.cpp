#include "train/saved_parts.h"

#include <map>

#include <c10/util/Type.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/saved_state.h>

#include "core/rethrow.h"
#include "train/carried_state.h"
#include "train/placement.h"
#include "train/trainer_core.h"

namespace stoker {
namespace {

class GlobalRng final : public Stateful {
 public:
  explicit GlobalRng(at::Device device) : device_(device) {}
  void save_state(SavedState& state) const override { state.tensors = capture_global_rng(device_); }
  void load_state(const SavedState& state) override { restore_global_rng(state.tensors, device_); }

 private:
  at::Device device_;
};

std::shared_ptr<Stateful> borrowed(Stateful& stateful) {
  return {std::shared_ptr<void>(), &stateful};
}

std::string class_name_of(const Callback& callback) {
  return c10::demangle(typeid(callback).name());
}

}  // namespace

SavedState SavedPart::save() const {
  SavedState state;
  try {
    stateful->save_state(state);
  } catch (const std::exception&) {
    rethrow_as<ArgumentError>(
        fmt::format("a checkpoint cannot hold '{}'{}", name,
                    kind == Kind::Optimizer ? " (save_only_model, or a save_strategy of no, does without it)" : ""));
  }
  return state;
}

std::vector<SavedPart> saved_parts(TrainerCore& core) {
  using Kind = SavedPart::Kind;
  std::vector<SavedPart> parts;
  for (const auto& [name, optimizer] : core.optimization.optimizers()) {
    parts.push_back({"optimizer/" + name, Kind::Optimizer, optimizer});
  }
  for (const auto& [name, stateful] : core.registered_state) {
    parts.push_back({kUserPartPrefix + name, Kind::User, stateful});
  }
  // By class, so that adding or removing one callback does not hand another's state to the wrong one.
  std::map<std::string, int> seen;
  for (const std::shared_ptr<Callback>& callback : *core.callbacks) {
    const std::string name = class_name_of(*callback);
    parts.push_back({fmt::format("{}{}/{}", kCallbackPartPrefix, name, seen[name]++), Kind::Optional, callback});
  }
  parts.push_back({kSchedulerPart, Kind::Loop, borrowed(core.optimization.scheduler())});
  parts.push_back({kProgressPart, Kind::Loop, borrowed(*core.progress)});
  parts.push_back({"micro_batch", Kind::Optional, borrowed(core.splitter)});
  parts.push_back({"carried_state", Kind::Optional, std::make_shared<CarriedState>(*core.config.model)});
  if (core.config.grad_scaler) {
    parts.push_back({kScalerPart, Kind::Loop, core.config.grad_scaler});
  }
  if (core.config.args.manage_global_rng) {
    parts.push_back({kGlobalRngPart, Kind::Loop, std::make_shared<GlobalRng>(device_of(*core.config.model))});
  }
  return parts;
}

bool is_empty(const SavedState& state) {
  return state.values.empty() && state.tensors.empty();
}

}  // namespace stoker
