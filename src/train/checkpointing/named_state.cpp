#include "train/checkpointing/named_state.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/saved_state.h>
#include <stoker/core/state_dict.h>
#include <stoker/data/data_files.h>

#include "checkpoint/model_description.h"
#include "core/messages/class_name.h"
#include "core/messages/rethrow.h"
#include "core/tensors/tensor_encoding.h"
#include "nn/state/carried_state.h"
#include "optim/fused_optimizer.h"
#include "runtime/device/placement.h"
#include "train/checkpointing/rank_parts.h"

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

/// The checkpoint format has one part for the state of these three owners.
class RunPart final : public Stateful {
 public:
  explicit RunPart(const NamedState::Owners& owners) : owners_(owners) {}

  void save_state(SavedState& state) const override {
    owners_.metrics.save_state(state);
    owners_.progress.save_state(state);
    owners_.best_model.save_state(state);
  }
  void load_state(const SavedState& state) override {
    owners_.progress.load_state(state);
    owners_.metrics.load_state(state);
    owners_.best_model.load_state(state);
  }

 private:
  NamedState::Owners owners_;
};

std::shared_ptr<Stateful> borrowed(Stateful& stateful) {
  return {std::shared_ptr<void>(), &stateful};
}

std::string class_name_of(const Callback& callback) {
  return callback.Callback::state_key();
}

/// Each callback is numbered among those of its key, so that adding or removing one hands no other's state to the wrong
/// one.
template <class KeyOf>
std::vector<std::string> callback_part_names(const Callbacks& callbacks, KeyOf key_of) {
  std::vector<std::string> names;
  std::map<std::string, int> seen;
  for (const std::shared_ptr<Callback>& callback : callbacks) {
    const std::string key = std::invoke(key_of, *callback);
    names.push_back(fmt::format("{}{}/{}", kCallbackPartPrefix, key, seen[key]++));
  }
  return names;
}

/// Gives the parts that another compiler has named after their classes the names that this one uses.
void respell_parts(const std::vector<std::string>& own_names, std::map<std::string, SavedState>& parts) {
  std::multimap<std::string, std::string> unclaimed;
  for (const auto& [name, state] : parts) {
    if (name.starts_with(kCallbackPartPrefix) && std::ranges::count(own_names, name) == 0) {
      unclaimed.emplace(portable_class_name(name), name);
    }
  }
  for (const std::string& name : own_names) {
    const std::string portable = portable_class_name(name);
    if (!parts.contains(name) && unclaimed.count(portable) == 1 &&
        std::ranges::count(own_names, portable, portable_class_name) == 1) {
      parts[name] = parts.extract(unclaimed.find(portable)->second).mapped();
    }
  }
}

/// Returns the buffers of the weights file that the ranks do not share after each step.
SavedState own_buffers(const Model& model, bool shares_dense_ones) {
  SavedState state;
  const TensorDict buffers = model.named_buffers();
  for (const auto& [name, tensor] : state_dict(model)) {
    if (buffers.contains(name) && !(shares_dense_ones && is_dense(tensor))) {
      state.tensors.set(name, tensor);
    }
  }
  return state;
}

std::set<std::string> frozen_names(const Model& model) {
  std::set<std::string> names;
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (!parameter.requires_grad()) {
      names.insert(name);
    }
  }
  return names;
}

}  // namespace

SavedState SavedPart::save() const {
  SavedState state;
  try {
    stateful->save_state(state);
  } catch (...) {
    if (kind != Kind::Optimizer || !is_library_error()) {
      throw;
    }
    rethrow_as<ArgumentError>(fmt::format(
        "a checkpoint cannot hold '{}' (save_only_model, or a save_strategy of no, does without it)", name));
  }
  return state;
}

bool is_empty(const SavedState& state) {
  return state.values.empty() && state.tensors.empty();
}

void NamedState::register_state(const std::string& name, std::shared_ptr<Stateful> state) {
  if (!state || name.empty() || !registered_.emplace(name, std::move(state)).second) {
    throw ArgumentError(
        fmt::format("register_state needs state that is not null, under a new name, but was given '{}'", name));
  }
}

std::vector<SavedPart> NamedState::parts() const {
  using Kind = SavedPart::Kind;
  std::vector<SavedPart> parts;
  for (const auto& [name, optimizer] : owners_.optimizers.optimizers()) {
    parts.push_back({"optimizer/" + name, Kind::Optimizer, optimizer});
  }
  for (const auto& [name, stateful] : registered_) {
    parts.push_back({kUserPartPrefix + name, Kind::User, stateful});
  }
  const Callbacks& callbacks = *owners_.callbacks.all();
  for (size_t i = 0; std::string& name : callback_part_names(callbacks, &Callback::state_key)) {
    parts.push_back({std::move(name), Kind::Optional, callbacks[i++]});
  }
  parts.push_back({kSchedulerPart, Kind::Loop, borrowed(owners_.optimizers.scheduler())});
  parts.push_back({kProgressPart, Kind::Loop, std::make_shared<RunPart>(owners_)});
  parts.push_back({kTrainablePart, Kind::Optional, borrowed(owners_.optimizers.trainable())});
  parts.push_back({"micro_batch", Kind::Optional, borrowed(owners_.splitter)});
  parts.push_back({"carried_state", Kind::Optional, std::make_shared<CarriedState>(context_->model())});
  if (context_->config().grad_scaler) {
    parts.push_back({kScalerPart, Kind::Loop, context_->config().grad_scaler});
  }
  if (context_->args().manage_global_rng) {
    parts.push_back({kGlobalRngPart, Kind::Loop, std::make_shared<GlobalRng>(device_of(context_->model()))});
  }
  return parts;
}

RunSettings NamedState::settings() const {
  const DataSource& data = context_->config().train_dataset;
  return {.args = context_->args(),
          .users_own = context_->config().resume_settings,
          .state = owners_.progress.state,
          .epoch_size = owners_.progress.epoch_size,
          .scheduler = owners_.optimizers.scheduler(),
          .world_size = context_->ranks().size(),
          .device_type = context_->device().type(),
          .train_files = data.files() && !data.is_per_rank() ? data.files()->fingerprint : ""};
}

void NamedState::check_can_be_saved(bool with_optimizers) const {
  description_files_of(context_->model());
  for (const SavedPart& part : parts()) {
    if (part.kind == SavedPart::Kind::Optimizer && with_optimizers) {
      part.save();
    }
  }
}

CheckpointContents NamedState::gather(bool with_optimizers) const {
  owners_.metrics.sync_and_flush();
  owners_.optimizers.leave_training();
  Model& model = context_->model();
  const Ranks& ranks = context_->ranks();
  CheckpointContents contents{.weights = state_dict(model),
                              .trainer_state = owners_.progress.state,
                              .settings = settings().to_json(),
                              .frozen = frozen_names(model)};
  Parts may_differ;
  std::map<std::string, const FusedOptimizer*> sharded;
  ranks.together("taking the state for a checkpoint", [&] {
    if (ranks.is_main()) {
      finite_weights_->check(model);
      contents.model_files = description_files_of(model);
    }
    for (const SavedPart& part : parts()) {
      if (part.kind == SavedPart::Kind::Optimizer && !with_optimizers) {
        continue;
      }
      if (const auto* optimizer = dynamic_cast<FusedOptimizer*>(part.stateful.get());
          optimizer != nullptr && optimizer->is_sharded()) {
        sharded[part.name] = optimizer;
        continue;
      }
      const SavedState state = part.save();
      if (part.kind != SavedPart::Kind::Optional || !is_empty(state)) {
        contents.parts[part.name] = state;
      }
      may_differ[part.name] = state;
    }
  });
  for (const auto& [name, optimizer] : sharded) {  // The whole state suits any number of ranks.
    contents.parts[name] = optimizer->gather_state();
  }
  if (!ranks.is_alone()) {
    may_differ[kResumeSettingsPart].values = context_->config().resume_settings;
    may_differ[kBuffersPart] = own_buffers(model, context_->args().ddp_broadcast_buffers);
    contents.parts.merge(gather_differing_parts(ranks, may_differ));
  }
  return contents;
}

void NamedState::rekey_callback_parts(std::map<std::string, SavedState>& parts) const {
  const Callbacks& callbacks = *owners_.callbacks.all();
  const std::vector<std::string> by_class = callback_part_names(callbacks, class_name_of);
  const std::vector<std::string> by_key = callback_part_names(callbacks, &Callback::state_key);
  respell_parts(by_class, parts);
  std::set<std::string> new_keys;
  for (size_t i = 0; const std::shared_ptr<Callback>& callback : callbacks) {
    if (parts.contains(by_class[i++]) && class_name_of(*callback) != callback->state_key()) {
      new_keys.insert(callback->state_key());
    }
  }
  // All under such a key move, since one that has joined them changes how they are counted.
  std::map<std::string, SavedState> moved;
  for (size_t i = 0; i < by_key.size(); ++i) {
    if (new_keys.contains(callbacks[i]->state_key()) && parts.contains(by_class[i])) {
      moved[by_key[i]] = parts.extract(by_class[i]).mapped();
    }
  }
  parts.merge(moved);
}

}  // namespace stoker
