// This example fine-tunes a pretrained ResNet on a folder that has one folder of images for each class.
//
//   stoker-image-classification timm/resnet18.a1_in1k photos --num_train_epochs 10

#include <iostream>

#include <stoker/hub/download.h>
#include <stoker/stoker.h>
#include <stoker/vision/vision.h>

namespace vision = stoker::vision;

int main(int argc, char** argv) try {
  if (argc < 3) {
    throw stoker::ArgumentError("usage: stoker-image-classification MODEL FOLDER [training arguments]");
  }
  const auto [train, test] = vision::image_folder(argv[2]).split({.test_size = 0.2});
  stoker::set_seed(0);
  const auto model = vision::ImageClassifier::from_pretrained(
      argv[1], {.source = std::make_shared<stoker::hub::Source>(), .labels = train.class_names()});

  // The new head learns faster than the pretrained layers, and the batch norms keep their statistics.
  const stoker::TrainingArguments defaults{.output_dir = "runs/image-classification",
                                           .num_train_epochs = 5,
                                           .per_device_train_batch_size = 16,
                                           .learning_rate = 3e-4,
                                           .warmup_ratio = 0.1,
                                           .eval_strategy = stoker::IntervalStrategy::Epoch,
                                           .freeze = {"running_mean"},
                                           .learning_rates = {{model->head_name(), 5e-3}}};
  stoker::Trainer trainer({
      .model = stoker::from_module(model),
      .args = stoker::parse_flags({argv + 3, argv + argc}, defaults),
      .train_dataset = train.dataset(model->preprocessing().for_training()),
      .eval_dataset = test.dataset(model->preprocessing().for_evaluation()),
      .metrics = {stoker::accuracy(), stoker::confusion_matrix(train.class_names())},
  });
  trainer.train();

  const stoker::PredictionOutput output = trainer.predict(trainer.config().eval_dataset);
  trainer.log_images("worst mistakes", vision::worst_mistakes(model, test, output.predictions));
  std::cout << "accuracy " << output.metrics.at("test_accuracy") << '\n';
} catch (const stoker::HelpRequested& help) {
  std::cout << help.what();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
