#include "support/accelerator.h"
#include "support/modern_optimizers.h"

namespace stoker::test {
namespace {

class OptimizersOnDevice : public AcceleratorTest {
 protected:
  /// One batch has a NaN, which only the device knows of.
  static TensorDict weights_after(const std::string& optim, const JsonObject& changes) {
    TrainerConfig config = wide_config(optim, changes);
    const TensorDict data = small_data(48);
    data["inputs"][5].fill_(NAN);
    config.train_dataset = tensor_dataset(data);
    Trainer trainer(config);
    trainer.train();
    EXPECT_EQ(trainer.state().skipped_updates, 3);
    return weights_on_host(trainer);
  }

  static TensorDict train_on_ranks(const std::string& optim, bool shards) {
    Trainer trainer(
        wide_config(optim, {{"device", "auto"}, {"shard_optimizer_state", shards}, {"cuda_graphs", shards}}));
    trainer.train();
    return weights_on_host(trainer);
  }
};
STOKER_RUN_ON_ACCELERATORS(OptimizersOnDevice);

TEST_P(OptimizersOnDevice, SkipAndUpdateAsOnTheCpuAlsoInACudaGraph) {
  if (!is_ready()) {
    return;
  }
  for (const std::string& optim : modern_optimizers()) {
    const TensorDict eager = weights_after(optim, {{"device", "auto"}});
    // A GPU orthogonalizes in bfloat16, and Lion's sign may fall either way.
    EXPECT_TRUE(are_relatively_close(eager, weights_after(optim, {{"device", "cpu"}}), is_mock() ? 1e-3 : 2e-2))
        << optim;
    EXPECT_TRUE(are_relatively_close(weights_after(optim, {{"device", "auto"}, {"cuda_graphs", true}}), eager, 1e-3))
        << optim;
  }
}

TEST_P(OptimizersOnDevice, ResumeExactly) {
  if (!is_ready()) {
    return;
  }
  for (const std::string& optim : modern_optimizers()) {
    const TempFolder folder;
    const JsonObject changes = {{"device", "auto"}, {"output_dir", folder.path()}, {"resume_from_checkpoint", "auto"}};
    Trainer first(wide_config(optim, changes));
    first.add_callback(interrupt_at(5));
    first.train();
    Trainer second(wide_config(optim, changes));
    second.train();
    Trainer whole(wide_config(optim, {{"device", "auto"}}));
    whole.train();
    EXPECT_TRUE(are_close(weights_on_host(second), weights_on_host(whole))) << optim;
  }
}

TEST_P(OptimizersOnDevice, ShardedStateGivesTheWeightsOfDdp) {
  if (!is_mock()) {
    GTEST_SKIP() << "it needs a GPU for each rank";
  }
  if (in_process_with_mock(2) == nullptr) {
    return;
  }
  for (const char* optim : {"adamw", "muon", "schedule_free_adamw"}) {
    EXPECT_TRUE(are_relatively_close(train_on_ranks(optim, true), train_on_ranks(optim, false), 1e-6)) << optim;
  }
}

}  // namespace
}  // namespace stoker::test
