#include <thread>

#include "support/models.h"

namespace stoker::test {
namespace {

constexpr int kPause = 20;

void take_a_pause() {
  std::this_thread::sleep_for(std::chrono::milliseconds(kPause));
}

/// A `LineModel`'s run, which calls `in_phase` from within each phase of each step, and in each evaluation.
class PhasedTrainer : public Trainer {
 public:
  using InPhase = std::function<void(const std::string& phase)>;

  PhasedTrainer(const JsonObject& changes, const InPhase& in_phase)
      : Trainer({.model = std::make_shared<LineModel>(),
                 .args = sgd_args(changes),
                 .train_dataset = line_dataset({1, 1}),
                 .eval_dataset = line_dataset({1}),
                 .data_collator =
                     [=](const std::vector<Sample>& samples) {
                       in_phase("data");
                       return stack_samples(samples);
                     },
                 .callbacks = {at_event("step_begin", [=](const CallbackContext&) { in_phase("callbacks"); })}}),
        in_phase_(in_phase) {}

 protected:
  ModelOutput compute_loss(const Batch& batch) override {
    ModelOutput output = Trainer::compute_loss(batch);
    if (output.loss.requires_grad()) {
      in_phase_("forward");
      output.loss.register_hook([this](const at::Tensor&) { in_phase_("backward"); });
    }
    return output;
  }
  void optimizer_step(const Closure& closure) override {
    in_phase_("optimizer");
    Trainer::optimizer_step(closure);
  }

 private:
  InPhase in_phase_;
};

// Only bounds that hold however slow the machine is.
TEST(StepTimes, CountEachMomentForItsOwnPhaseAndOnlyOnce) {
  for (const std::string slow : {"data", "forward", "backward", "optimizer", "callbacks"}) {
    PhasedTrainer trainer({{"log_step_times", true}}, [&](const std::string& phase) {
      if (phase == slow) {
        take_a_pause();
      }
    });
    const Metrics metrics = trainer.train().metrics;
    EXPECT_THAT(logged(trainer, "step_ms_" + slow), ElementsAre(::testing::Ge(kPause), ::testing::Ge(kPause)));
    EXPECT_GE(metrics.at("train_step_ms_" + slow), kPause);
    double all = 0;
    for (const auto& [name, value] : metrics) {
      all += name.starts_with("train_step_ms_") ? value : 0;
    }
    EXPECT_LE(2 * all, (1000 * metrics.at("train_runtime")) + 1) << slow;
  }
}

TEST(StepTimes, LeaveEvaluationsOut) {
  PhasedTrainer trainer({{"log_step_times", true}}, [](const std::string&) {});
  trainer.add_callback(at_event("step_end", [](const CallbackContext& context) { context.trainer.evaluate(); }));
  trainer.add_callback(at_event("prediction_step", [](const CallbackContext&) { take_a_pause(); }));
  const Metrics metrics = trainer.train().metrics;
  EXPECT_LE(2 * (metrics.at("train_step_ms_callbacks") + kPause), (1000 * metrics.at("train_runtime")) + 1);
}

TEST(StepTimes, ReachTheReportWithTheModelsSummaryOnlyWhenAskedFor) {
  for (const bool is_asked : {false, true}) {
    const TempFolder folder;
    const LogCapture log;
    TrainerConfig config = saving_config(
        folder.path(),
        {{"report_to", "html"}, {"log_level", "info"}, {"log_step_times", is_asked}, {"log_model_summary", is_asked}});
    config.logger = log.logger();
    Trainer(config).train();
    EXPECT_EQ(!!mentions(read_bytes(folder / "report.html"), {"Time of a step", "<td>backward</td><td><meter"}),
              is_asked);
    EXPECT_EQ(!!mentions(read_bytes(folder / "report.html"), {"BatchNorm1d"}), is_asked);
    EXPECT_EQ(log.count("step_ms_optimizer") > 0, is_asked);
    EXPECT_EQ(log.count("BatchNorm1d"), is_asked ? 1 : 0);
  }
}

}  // namespace
}  // namespace stoker::test
