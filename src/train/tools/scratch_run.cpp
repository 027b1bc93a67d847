#include "train/tools/scratch_run.h"

#include <array>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/saved_state.h>
#include <stoker/core/state_dict.h>

#include "core/messages/rethrow.h"
#include "core/tensors/tensor_encoding.h"
#include "core/tensors/ties.h"
#include "nn/peft/freezing.h"
#include "optim/fused_optimizer.h"
#include "train/checkpointing/named_state.h"
#include "train/loop.h"
#include "train/trainer_parts.h"

namespace stoker {
namespace {

/// Copies what outlives a run as it begins, when the optimizers exist and no other callback has had an event. The
/// copies are on the CPU, so that the scratch run has the device's memory as a real run would.
class Undoer final : public Callback {
 public:
  void on_train_begin(const CallbackContext& context) override {
    trainable_ = trainable_names(context.model);
    frozen_for_run_ = TrainerParts::of(context.trainer).loop->freezing().parameters();
    for (const at::Tensor& tensor : state_dict(context.model).tensors()) {
      tensors_.emplace_back(tensor, copy_on_cpu(tensor));
    }
    for (const SavedPart& part : TrainerParts::of(context.trainer).named_state.parts()) {
      // Beside the run and `part`, something else must hold an optimizer for it to outlive the run.
      const bool is_runs_own = part.kind == SavedPart::Kind::Optimizer && part.stateful.use_count() <= 2;
      if (!is_runs_own && part.name != kProgressPart && part.name != kGlobalRngPart && part.name != kTrainablePart) {
        remember(part);
      }
    }
  }

  void undo(const Trainer& trainer) const {
    if (trainable_) {
      train_only(trainer.model(), *trainable_);
      detail::set_trainable(frozen_for_run_, true);
    }
    const bool has_admitted = TrainerParts::of(trainer).optimizers.trainable().optimized() != trainable_;
    for (const auto& [part, state] : parts_) {
      if (auto* optimizer = dynamic_cast<FusedOptimizer*>(part.get()); optimizer != nullptr && has_admitted) {
        optimizer->inherit_state(*optimizer);  // It lets go of what the run unfroze.
      }
      part->load_state(state);
    }
    for (const auto& [tensor, copy] : tensors_) {
      copy_into(tensor, copy);
    }
  }

 private:
  void remember(const SavedPart& part) {
    SavedState state;
    try {
      part.stateful->save_state(state);
    } catch (...) {
      if (!is_library_error()) {
        throw;
      }
      rethrow_as<ArgumentError>(
          fmt::format("'{}' could not be put back as it was after a dry run or a sweep", part.name));
    }
    for (const auto& [name, tensor] : TensorDict(state.tensors)) {
      state.tensors.set(name, copy_on_cpu(tensor));
    }
    if (!is_empty(state)) {
      parts_.emplace_back(part.stateful, std::move(state));
    }
  }

  std::optional<NameList> trainable_;
  std::vector<at::Tensor> frozen_for_run_;
  std::vector<std::pair<at::Tensor, at::Tensor>> tensors_;
  std::vector<std::pair<std::shared_ptr<Stateful>, SavedState>> parts_;
};

/// Gives `place` another value for the length of a scope.
template <class T>
[[nodiscard]] ScopeExit replace_for_now(T& place, std::type_identity_t<T> value) {
  return ScopeExit(
      [&place, own = std::make_shared<T>(std::exchange(place, std::move(value)))] { place = std::move(*own); });
}

TrainerConfig config_for(const ScratchRun& run, TrainerConfig config) {
  TrainingArguments& args = config.args;
  args.dry_run = args.find_learning_rate = args.push_to_hub = args.eval_on_start = false;
  args.resume_from_checkpoint.reset();
  args.max_train_seconds.reset();
  config.post_train_callback = nullptr;
  run.adjust(config);
  return config;
}

}  // namespace

TrainOutput run_and_undo(Trainer& trainer, const ScratchRun& run) {
  TrainerParts& parts = TrainerParts::of(trainer);
  parts.require_no_run();
  const CallScope call = parts.context.enter_call();
  const auto undoer = std::make_shared<Undoer>();
  Callbacks callbacks = run.callbacks;
  callbacks.insert(callbacks.begin(), undoer);

  // The parts are replaced where they stand, since callbacks and subclasses may hold references to them.
  const TrainerState& state = parts.progress.state;
  const Progress blank{.state = {.is_world_process_zero = state.is_world_process_zero, .world_size = state.world_size},
                       .keeps_global_rng = parts.progress.keeps_global_rng};
  const std::array replaced = {
      parts.context.preserve_global_rng(),
      replace_for_now(parts.context, parts.context.for_scratch_run(run.kind, config_for(run, parts.context.config()))),
      parts.callbacks.replace_for_scratch_run(std::move(callbacks)),
      replace_for_now(parts.progress, blank),
      replace_for_now(parts.optimizers, parts.optimizers.fresh()),
      replace_for_now(parts.checkpointer, {parts.context, state, parts.named_state, parts.best_model, parts.callbacks}),
      replace_for_now(parts.unused_arguments, {}),
      replace_for_now(parts.init_memory, {}),
      replace_for_now(parts.splitter, parts.splitter),
      replace_for_now(parts.metrics, parts.metrics),
      replace_for_now(parts.best_model, parts.best_model),
      replace_for_now(parts.results, parts.results),
      parts.named_state.undo_registrations_afterwards()};
  TrainOutput output;
  try {
    output = trainer.Trainer::train();
  } catch (...) {
    undoer->undo(trainer);
    throw;
  }
  undoer->undo(trainer);
  if (output.interrupted) {  // It was the program that was asked to stop.
    trainer.request_stop();
  }
  return output;
}

}  // namespace stoker
