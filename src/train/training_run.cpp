#include <utility>

#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>

#include "train/loop.h"

namespace stoker {

TrainingRun::TrainingRun(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}
TrainingRun::TrainingRun(TrainingRun&& other) noexcept = default;
TrainingRun& TrainingRun::operator=(TrainingRun&& other) noexcept = default;
TrainingRun::~TrainingRun() = default;

TrainingRun::Impl& TrainingRun::live() const {
  if (!impl_ || !impl_->loop) {
    throw ArgumentError("this run has finished, or its Trainer has been destroyed; begin another");
  }
  return *impl_;
}

std::optional<StepOutput> TrainingRun::step(const Batch& batch) {
  const CallScope call = live().parts.context.enter_call();
  Loop& loop = *live().loop;
  std::optional<StepOutput> result = loop.push({&batch, 1}, loop.next_step_size());
  if (result) {
    loop.end_epoch_if_over();
  }
  return result;
}

StepOutput TrainingRun::step_window(std::span<const Batch> batches) {
  const Context& context = live().parts.context;
  Loop& loop = *live().loop;
  if (batches.empty() && context.ranks().is_alone()) {
    throw ArgumentError("step_window needs at least one batch");
  }
  if (loop.step() != nullptr) {
    throw ArgumentError("step_window cannot start while step has a window unfinished; push the rest of that one first");
  }
  const CallScope call = context.enter_call();
  std::optional<StepOutput> result = batches.empty() ? loop.push({}, 0) : std::nullopt;
  for (const Batch& batch : batches) {  // They go one by one, since a callback may use this run in between.
    result = loop.push({&batch, 1}, std::ssize(batches));
  }
  if (result) {
    loop.end_epoch_if_over();
  }
  return result.value_or(StepOutput());
}

int64_t TrainingRun::next_window_size() const {
  return live().loop->next_step_size();
}

void TrainingRun::begin_epoch() {
  const CallScope call = live().parts.context.enter_call();
  live().loop->begin_epoch();
}

void TrainingRun::end_epoch() {
  const CallScope call = live().parts.context.enter_call();
  Loop& loop = *live().loop;
  loop.noting_failure([&] { loop.end_epoch(); });
}

int64_t TrainingRun::epochs_done() const {
  return live().parts.progress.epochs_done;
}

int64_t TrainingRun::batches_done_in_epoch() const {
  return live().parts.progress.batches_in_epoch;
}

bool TrainingRun::should_stop() const {
  return !impl_ || !impl_->loop || impl_->loop->should_stop();
}

TensorDict TrainingRun::snapshot() const {
  const CallScope call = live().parts.context.enter_call();
  return copy_state_dict(live().parts.context.model());
}

TrainOutput TrainingRun::finish() {
  const CallScope call = live().parts.context.enter_call();
  const std::unique_ptr<Loop> loop = std::move(live().loop);  // It cleans up even where finishing fails.
  return loop->noting_failure([&] { return loop->finish(); });
}

}  // namespace stoker
