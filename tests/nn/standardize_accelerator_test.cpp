#include "support/accelerator.h"
#include "support/models.h"

namespace stoker::test {
namespace {

class StandardizeOnAccelerator : public AcceleratorTest {};

TEST_P(StandardizeOnAccelerator, MovesWithItsModel) {
  if (!is_ready()) {
    return;
  }
  const auto train = [](const std::string& device) {
    set_seed(0);
    const auto data = tensor_dataset({{"inputs", (at::randn({16, 3}) * 50) + 7}, {"labels", at::randn({16, 1}) + 100}});
    Trainer trainer({.model = standardized(supervised(torch::nn::Linear(3, 1), "mse"), *data, {.target = "labels"}),
                     .args = quiet_args({{"device", device}, {"learning_rate", 0.05}}),
                     .train_dataset = data});
    trainer.train();
    TensorDict results = weights_on_host(trainer);
    results.set("predictions", trainer.predict(data).predictions);
    return results;
  };
  const TensorDict expected = train("cpu");
  EXPECT_TRUE(are_relatively_close(train("auto"), expected, 1e-4));
}

STOKER_RUN_ON_ACCELERATORS(StandardizeOnAccelerator);

}  // namespace
}  // namespace stoker::test
