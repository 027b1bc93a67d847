#include "nn/exported_files.h"
#include "support/accelerator.h"

namespace stoker::test {
namespace {

class ExportedOnAccelerator : public AcceleratorTest {};

TEST_P(ExportedOnAccelerator, TrainsAsOnTheCpuThatItWasExportedOn) {
  if (!is_ready()) {
    return;
  }
  const auto train = [](const JsonObject& changes) {
    TrainerConfig config = exported_gpt_config(changes);
    config.args.optim = "sgd";
    unwrap_model(*config.model).named_children()["blocks"]->eval();  // Each device has its own dropout masks.
    Trainer trainer(config);
    trainer.train();
    TensorDict results = weights_on_host(trainer);
    results.set("eval_loss", at::scalar_tensor(trainer.evaluate().at("eval_loss")));
    return results;
  };
  const TensorDict expected = train({{"device", "cpu"}});
  EXPECT_TRUE(are_relatively_close(train({{"device", "auto"}}), expected, 1e-4));
  EXPECT_TRUE(are_relatively_close(train({{"device", "auto"}, {"gradient_checkpointing", true}}), expected, 1e-4));
  EXPECT_TRUE(are_relatively_close(train({{"device", "auto"}, {"bf16", true}}), expected, 2e-2));
}

TEST_P(ExportedOnAccelerator, WritesItsWeightsBack) {
  if (!is_ready()) {
    return;
  }
  const TempFolder folder;
  Trainer trainer(exported_gpt_config({{"device", "auto"}}));
  trainer.train();
  save_weights(trainer.model(), folder / "trained.pt2");
  EXPECT_TRUE(are_close(state_dict(*from_exported(folder / "trained.pt2")), weights_on_host(trainer)));
}

STOKER_RUN_ON_ACCELERATORS(ExportedOnAccelerator);

}  // namespace
}  // namespace stoker::test
