#include "train/callbacks/built_in.h"

#include <algorithm>

#include <stoker/train/callbacks/attention.h>
#include <stoker/train/callbacks/logging.h>
#include <stoker/train/callbacks/progress.h>

#include "train/callbacks/weight_average.h"
#include "train/trackers/registry.h"
#include "train/trackers/run_recorder.h"

namespace stoker {
namespace {

template <class BuiltIn>
void add_unless_present(Callbacks& callbacks) {
  if (std::ranges::none_of(callbacks, [](const auto& each) { return dynamic_cast<BuiltIn*>(each.get()) != nullptr; })) {
    callbacks.push_back(std::make_shared<BuiltIn>());
  }
}

}  // namespace

Callbacks with_built_in_callbacks(const TrainerConfig& config, bool is_main_rank) {
  const TrainingArguments& args = config.args;
  const std::vector<std::string> trackers = tracker_names(args);  // Every rank refuses an unknown name.
  Callbacks callbacks = config.callbacks;
  if (args.ema_decay > 0) {
    callbacks.insert(callbacks.begin(), std::make_shared<WeightAverage>());
  }
  if (args.log_attention_maps) {
    add_unless_present<AttentionCallback>(callbacks);
  }
  if (!is_main_rank) {
    return callbacks;
  }
  for (const std::string& name : trackers) {
    if (std::shared_ptr<Tracker> tracker = tracker_registry().create(name, args)) {
      callbacks.push_back(std::move(tracker));
    }
  }
  if (!args.output_dir.empty()) {
    add_unless_present<RunRecorder>(callbacks);
  }
  add_unless_present<LoggingCallback>(callbacks);
  if (!args.disable_tqdm) {
    add_unless_present<ProgressCallback>(callbacks);
  }
  return callbacks;
}

}  // namespace stoker
