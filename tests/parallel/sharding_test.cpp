#include "support/modern_optimizers.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

TrainerConfig sharded_config(const std::string& optim, const JsonObject& changes = {}) {
  TrainerConfig config = wide_config(optim, {{"shard_optimizer_state", true}, {"per_device_train_batch_size", 4}});
  config.args.update(changes);
  return config;
}

TensorDict weights_from(const TrainerConfig& config) {
  Trainer(config).train();
  return state_dict(*config.model);
}

TEST(ShardedState, ThreeRanksEachHoldAThirdAndGiveTheWeightsOfDdp) {
  if (!is_rank_of(3)) {
    return;
  }
  std::vector<std::string> optimizers = modern_optimizers();
  optimizers.insert(optimizers.end(), {"adamw", R"({"name_": "sgd", "momentum": 0.9})"});
  for (const std::string& optim : optimizers) {
    Trainer sharded(sharded_config(optim));
    Trainer plain(sharded_config(optim, {{"shard_optimizer_state", false}}));
    sharded.train();
    plain.train();
    EXPECT_TRUE(are_close(state_dict(sharded.model()), state_dict(plain.model()), 1e-7)) << optim;
    EXPECT_TRUE(is_same_on_all_ranks(state_dict(sharded.model()))) << optim;
    EXPECT_NEAR(state_bytes(sharded.optimizer()) / state_bytes(plain.optimizer()), 1.0 / 3, 0.02) << optim;
  }
  EXPECT_TRUE(are_close(weights_from(sharded_config("adamw")),
                        weights_from(wide_config("adamw", {{"ddp_enabled", false}})), 1e-5));
}

TEST(ShardedState, ATiedWeightTrainsWhicheverRanksOwnItsTwoNames) {
  if (!is_rank_of(2)) {
    return;
  }
  const auto tied = [](bool shards) {
    const TrainerConfig config = sharded_config("adafactor", {{"shard_optimizer_state", shards}});
    const TensorDict weights = config.model->named_parameters();
    weights["6.weight"].set_data(weights["4.weight"]);
    return weights_from(config);
  };
  EXPECT_TRUE(are_close(tied(true), tied(false)));
}

TEST(ShardedState, ResumesExactlyWithOrWithoutShardingAlsoAfterUnfreezing) {
  if (!is_rank_of(3)) {
    return;
  }
  int runs = 0;
  for (const char* optim : {"adamw", "muon", "schedule_free_adamw"}) {
    JsonObject changes = {{"freeze", "2"}, {"unfreeze_after_steps", 3}};
    const TensorDict whole = weights_from(sharded_config(optim, changes));
    for (const auto& [step, before, after] :
         {std::tuple(2, true, true), {5, true, true}, {5, true, false}, {5, false, true}}) {
      changes.update({{"output_dir", std::to_string(runs++)},
                      {"resume_from_checkpoint", "auto"},
                      {"shard_optimizer_state", before}});
      Trainer first(sharded_config(optim, changes));
      first.add_callback(interrupt_at(step));
      ASSERT_TRUE(first.train().interrupted);
      changes.set("shard_optimizer_state", after);
      EXPECT_TRUE(are_close(weights_from(sharded_config(optim, changes)), whole)) << optim << step << before << after;
    }
  }
}

TEST(ShardedState, ACheckpointSuitsAnotherNumberOfRanks) {
  if (!is_rank_of(3)) {
    return;
  }
  const TensorDict whole = weights_from(sharded_config("adamw"));
  Trainer three(sharded_config("adamw", {{"output_dir", "three"}}));
  three.add_callback(interrupt_at(5));
  three.train();
  const JsonObject alone = {{"ddp_enabled", false},
                            {"allow_inexact_resume", true},
                            {"resume_from_checkpoint", "three/checkpoint-5"},
                            {"output_dir", "one-" + std::to_string(get_rank())}};
  Trainer one(wide_config("adamw", alone));
  one.add_callback(interrupt_at(8));
  one.train();
  ASSERT_TRUE(is_same_on_all_ranks(state_dict(one.model())));  // This also waits for rank 0's checkpoint.
  EXPECT_TRUE(are_close(weights_from(sharded_config("adamw", {{"allow_inexact_resume", true},
                                                              {"resume_from_checkpoint", "one-0/checkpoint-8"}})),
                        whole, 1e-5));
}

TEST(ShardedState, OutlivesItsRunButStepsOnlyWithinOne) {
  if (!is_rank_of(2)) {
    return;
  }
  Trainer sharded(sharded_config("adamw"));
  Trainer plain(sharded_config("adamw", {{"shard_optimizer_state", false}}));
  for (Trainer* trainer : {&sharded, &plain}) {
    trainer->train();
    dry_run(*trainer);
    trainer->train();
    trainer->save_checkpoint(trainer == &plain ? "plain" : "sharded");
  }
  EXPECT_TRUE(are_close(load_safetensors("sharded/state.safetensors").tensors,
                        load_safetensors("plain/state.safetensors").tensors));
  EXPECT_TRUE(fails<ArgumentError>([&] { sharded.optimizer().step(); }, {"shard_optimizer_state"}));

  const LogCapture log;
  TrainerConfig config = sharded_config("rmsprop", {{"log_level", "warning"}});
  config.logger = log.logger();
  Trainer(config).train();
  EXPECT_EQ(log.count("keeps the whole state"), is_main_process() ? 1 : 0);
}

}  // namespace
}  // namespace stoker::test
