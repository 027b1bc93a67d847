#include <algorithm>
#include <filesystem>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/train/callbacks/progress.h>
#include <stoker/train/dry_run.h>

#include "io/files/file.h"
#include "train/tools/scratch_run.h"
#include "train/trainer_parts.h"

namespace stoker {
namespace {

/// Stops after the first step, and asks for the log, evaluation and save that would follow some later one.
class FirstStepOnly final : public Callback {
 public:
  void on_step_end(const CallbackContext& context) override {
    const bool has_data = TrainerParts::of(context.trainer).context.has_eval_data();
    context.control = {.should_training_stop = true,
                       .should_log = true,
                       .should_evaluate = has_data || context.args.eval_strategy != IntervalStrategy::No,
                       .should_save = context.args.save_strategy != IntervalStrategy::No};
    tried = {"a step"};
    if (context.control.should_evaluate) {
      tried.emplace_back("an evaluation");
    }
    if (!context.args.output_dir.empty()) {
      tried.emplace_back("a save");
    }
  }

  std::vector<std::string> tried;
};

}  // namespace

void dry_run(Trainer& trainer) {
  // The files go within output_dir, so that the save meets the real disk and its permissions.
  const std::filesystem::path output = trainer.args().output_dir;
  const std::filesystem::path folder = output.empty() ? output : output / ".dry-run";
  const auto adjust = [&](TrainerConfig& config) {
    TrainingArguments& args = config.args;
    args.output_dir = folder.string();
    args.overwrite_output_dir = true;
    args.max_non_finite_steps = std::min<int64_t>(args.max_non_finite_steps, 1);
    args.eval_steps_on_train_set = std::min(args.eval_steps_on_train_set, kDryRunBatches);
  };
  const auto ending = std::make_shared<FirstStepOnly>();
  Callbacks callbacks = *TrainerParts::of(trainer).callbacks.all();
  // One step tells nothing of the time left.
  std::erase_if(callbacks, [](const auto& each) { return dynamic_cast<ProgressCallback*>(each.get()) != nullptr; });
  callbacks.push_back(ending);

  const ScopeExit remove_files([&] {
    if (!folder.empty() && trainer.state().is_world_process_zero) {
      try_remove_tree(folder);
    }
  });
  const TrainOutput result = run_and_undo(trainer, {.kind = RunKind::DryRun, .adjust = adjust, .callbacks = callbacks});
  if (!result.interrupted) {
    trainer.logger().info(
        fmt::format("the dry run passed, and is undone; it tried {}", fmt::join(ending->tried, ", ")));
  }
}

}  // namespace stoker
