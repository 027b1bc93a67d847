#include "support/accelerator.h"
#include "support/models.h"
#include "vision/photos.h"

namespace stoker::test {
namespace {

class ClassifierOnAccelerator : public LikeCudaTest {};

TEST_P(ClassifierOnAccelerator, TrainsAsOnTheCpuWithFreezingAndLearningRatesByLayer) {
  if (!is_ready()) {
    return;
  }
  const TempFolder folder;
  write_colour_classes(folder, "photos", 4);
  const vision::ImageList images = vision::image_folder(folder / "photos");
  for (const auto make : {tiny_resnet, tiny_vit}) {
    const auto train = [&](const std::string& device) {
      const vision::ImageClassifier model = make(images.class_names());
      Trainer trainer({.model = from_module(model),
                       .args = quiet_args({{"device", device},
                                           {"optim", "sgd"},
                                           {"learning_rate", 0.01},
                                           {"tf32", false},
                                           {"num_train_epochs", 2},
                                           {"freeze_except", model->head_name()},
                                           {"unfreeze_after_steps", 2},
                                           {"layerwise_lr_decay", 0.5}}),
                       .train_dataset = images.dataset(model->preprocessing().for_training()),
                       .data_collator = vision::mixup_collator(3)});
      trainer.train();
      TensorDict results = weights_on_host(trainer);
      results.set("logits", trainer.predict(images.dataset(model->preprocessing().for_evaluation())).predictions);
      return results;
    };
    const TensorDict expected = train("cpu");
    EXPECT_TRUE(are_relatively_close(train("auto"), expected, 1e-3));
  }
}

STOKER_RUN_ON_ACCELERATORS(ClassifierOnAccelerator);

}  // namespace
}  // namespace stoker::test
