#include "support/models.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

/// Dropout, batch norm, evaluations, a best model, and a last turn of each epoch in which some ranks have no batch.
TrainerConfig parallel_config(const std::string& folder, const JsonObject& changes = {}) {
  TrainerConfig config = saving_config(folder, {{"resume_from_checkpoint", "auto"},
                                                {"num_train_epochs", 2},
                                                {"eval_strategy", "steps"},
                                                {"eval_steps", 2},
                                                {"save_strategy", "steps"},
                                                {"save_steps", 2},
                                                {"load_best_model_at_end", true}});
  config.args.update(changes);
  config.resume_settings = {{"shard", get_rank()}};
  config.train_dataset = tensor_dataset(small_data(52));
  config.eval_dataset = tensor_dataset(small_data(9));
  return config;
}

TEST(RankCheckpoints, ResumeIsExactAfterEveryStep) {
  if (!is_rank_of(3)) {
    return;
  }
  int runs = 0;
  for (const JsonObject& changes : std::vector<JsonObject>{
           {}, {{"ddp_broadcast_buffers", false}, {"load_best_model_at_end", false}, {"save_in_background", true}}}) {
    Trainer whole(parallel_config(std::to_string(runs++), changes));
    const int64_t steps = whole.train().global_step;
    EXPECT_EQ(static_cast<bool>(is_same_on_all_ranks(state_dict(whole.model()))), changes.empty());
    for (int64_t step = 1; step < steps; ++step) {
      const std::string folder = std::to_string(runs++);
      Trainer first(parallel_config(folder, changes));
      first.add_callback(interrupt_at(step));
      ASSERT_TRUE(first.train().interrupted);
      Trainer second(parallel_config(folder, changes));
      second.train();
      EXPECT_TRUE(are_close(state_dict(second.model()), state_dict(whole.model()))) << step;
      EXPECT_EQ(logged(second, "loss"), logged(whole, "loss")) << step;
    }
  }
}

/// State that differs between ranks, and that rank 1 is slow to give.
struct LateState : Stateful {
  void save_state(SavedState& state) const override {
    if (get_rank() == 1) {
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      EXPECT_THAT(checkpoints_in("out"), IsEmpty());
    }
    state.values = {{"value", value}};
  }
  void load_state(const SavedState& state) override { value = state.values.get<int64_t>("value"); }

  int64_t value = 0;
};

TEST(RankCheckpoints, AppearOnceAndOnlyWithEveryRanksState) {
  if (!is_rank_of(2)) {
    return;
  }
  const auto state = std::make_shared<LateState>();
  state->value = 10 + get_rank();
  int saves = 0;
  Trainer first(parallel_config("out", {{"max_steps", 2}}));
  first.register_state("late", state);
  first.add_callback(at_event("save", [&](const CallbackContext&) {
    ++saves;
    verify_checkpoint("out/checkpoint-2");
  }));
  first.train();
  EXPECT_EQ(saves, 1);

  state->value = 0;
  Trainer second(parallel_config("out", {{"max_steps", 2}}));
  second.register_state("late", state);
  second.train();
  EXPECT_EQ(state->value, 10 + get_rank());
}

TEST(RankCheckpoints, OnlyRank0LogsAndWrites) {
  if (!is_rank_of(2)) {
    return;
  }
  const LogCapture log;
  const std::string folder = fmt::format("out{}", get_rank());
  TrainerConfig config = parallel_config(folder, {{"log_level", "info"}, {"report_to", "all"}});
  config.logger = log.logger();
  Trainer trainer(config);
  trainer.save_metrics(trainer.train().metrics);
  trainer.save_model();
  trainer.save_checkpoint(folder + "/apart");
  EXPECT_EQ(std::filesystem::exists(folder), is_main_process());
  EXPECT_EQ(log.count("with 2 ranks"), is_main_process() ? 1 : 0);
  EXPECT_EQ(log.text().empty(), !is_main_process());
}

TEST(RankCheckpoints, ARefusalOnRank0ReachesEveryRank) {
  if (!is_rank_of(2)) {
    return;
  }
  TrainerConfig config = parallel_config("out", {{"max_steps", 2}});
  Trainer(config).train();
  config.args.resume_from_checkpoint.reset();
  EXPECT_TRUE(fails<Error>([&] { Trainer(config).train(); }, {"another run's checkpoints"}));
  barrier();
}

TEST(RankCheckpoints, AnotherNumberOfRanksIsRefusedOrKeepsThePlaceInTheData) {
  if (!is_rank_of(2)) {
    return;
  }
  const auto config = [](const JsonObject& changes) {
    TrainingArguments args = sgd_args({{"output_dir", "out"}, {"resume_from_checkpoint", "auto"}});
    args.update(changes);
    return TrainerConfig{
        .model = std::make_shared<LineModel>(), .args = args, .train_dataset = line_dataset({1, 2, 3, 4, 5, 6})};
  };
  Trainer first(config({}));
  first.add_callback(interrupt_at(2));
  first.train();
  barrier();
  if (is_main_process()) {
    EXPECT_TRUE(fails<ArgumentError>([&] { Trainer(config({{"ddp_enabled", false}})).train(); },
                                     {"world_size was 2, and is now 1"}));
    Trainer alone(config({{"ddp_enabled", false}, {"allow_inexact_resume", true}}));
    alone.train();
    EXPECT_THAT(logged(alone, "grad_norm"), ElementsAre(1.5, 3.5, 5, 6));
  }
}

}  // namespace
}  // namespace stoker::test
