#include "train/trainer_impl.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/text_file.h>
#include <stoker/optim/optimizer_registry.h>
#include <stoker/train/callbacks/logging.h>
#include <stoker/train/callbacks/progress.h>

#include "core/json_values.h"
#include "train/batch_prep.h"

namespace stoker {
namespace {

using Callbacks = std::vector<std::shared_ptr<Callback>>;

TrainerConfig validated(TrainerConfig config) {
  if (!config.model) {
    throw ArgumentError("the Trainer needs a model; make one with stoker::supervised, from_module or from_script");
  }
  config.args.validate();
  optimizer_registry().check_name(config.args.optim.name);
  scheduler_registry().check_name(config.args.lr_scheduler_type.name);
  const auto is_null = [](const auto& pointer) { return pointer == nullptr; };
  if (std::ranges::any_of(config.metrics, is_null) || std::ranges::any_of(config.callbacks, is_null)) {
    throw ArgumentError("the Trainer was given a null metric or callback");
  }
  for (const auto& [name, dataset] : config.eval_datasets) {
    if (name.empty() || !dataset) {
      throw ArgumentError(fmt::format("each of eval_datasets needs a name and data, but '{}' lacks one", name));
    }
  }
  return config;
}

template <class BuiltIn>
void add_unless_present(Callbacks& callbacks) {
  if (std::ranges::none_of(callbacks, [](const auto& each) { return dynamic_cast<BuiltIn*>(each.get()) != nullptr; })) {
    callbacks.push_back(std::make_shared<BuiltIn>());
  }
}

Callbacks with_built_ins(const TrainerConfig& config) {
  Callbacks callbacks = config.callbacks;
  add_unless_present<LoggingCallback>(callbacks);
  if (!config.args.disable_tqdm) {
    add_unless_present<ProgressCallback>(callbacks);
  }
  return callbacks;
}

}  // namespace

Trainer::Impl::Impl(Trainer& owner, TrainerConfig given)
    : owner(owner),
      config(validated(std::move(given))),
      logger(config.logger, config.args.log_level),
      callbacks(std::make_shared<const Callbacks>(with_built_ins(config))),
      watched_metric(config.args, config.metrics, logger) {}

ScopeExit Trainer::Impl::shield_global_rng() const {
  if (!config.args.manage_global_rng) {
    return ScopeExit({});
  }
  return ScopeExit([before = GlobalRngState(device_of(*config.model))] { before.restore(); });
}

UpdateWindow& Trainer::Impl::open_window(const char* caller) const {
  if (window == nullptr || !window->is_open()) {
    throw ArgumentError(fmt::format("{} can only be called during a training step", caller));
  }
  return *window;
}

void Trainer::Impl::write_records() const {
  if (const std::filesystem::path folder = config.args.output_dir; !folder.empty()) {
    write_text_file(folder / "trainer_state.json", state.to_json_text());
    write_text_file(folder / "all_results.json", dump_json(metrics_to_json(results), 2) + "\n");
  }
}

}  // namespace stoker
