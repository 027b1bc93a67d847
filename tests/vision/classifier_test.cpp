#include "support/models.h"
#include "vision/photos.h"

namespace stoker::test {
namespace {

using vision::ImageClassifier;

TrainerConfig classifier_config(const ImageClassifier& model, const TempFolder& photos, const JsonObject& changes) {
  const vision::ImageList images = vision::image_folder(photos / "photos");
  TrainerConfig config{
      .model = from_module(model),
      .args = quiet_args({{"learning_rate", 3e-3}, {"max_steps", 6}, {"per_device_train_batch_size", 6}}),
      .train_dataset =
          images.dataset(model->preprocessing().for_training({.trivial_augment = true, .erasing_probability = 0.5})),
      .eval_dataset = images.dataset(model->preprocessing().for_evaluation()),
      .data_collator = vision::mixup_collator(3)};
  config.args.update(changes);
  return config;
}

TEST(ImageClassifier, ResumesExactlyWithAugmentationWorkersAndGradientCheckpointing) {
  const TempFolder folder;
  write_colour_classes(folder, "photos", 6);
  for (int number = 0; const auto make : {tiny_resnet, tiny_vit}) {
    const auto train = [&](const JsonObject& changes, int64_t stop) {
      Trainer trainer(classifier_config(make({"a", "b", "c"}), folder, changes));
      trainer.add_callback(interrupt_at(stop));
      trainer.train();
      return copy_state_dict(trainer.model());
    };
    JsonObject saving = {{"output_dir", folder / std::to_string(number++)}, {"resume_from_checkpoint", "auto"}};
    train(saving, 4);
    saving.set("dataloader_num_workers", 2);
    const TensorDict whole = train({}, -1);
    EXPECT_TRUE(are_close(train(saving, -1), whole));
    EXPECT_TRUE(are_close(train({{"gradient_checkpointing", true}}, -1), whole, 1e-4));
  }
}

TEST(ImageClassifier, ComesBackFromItsFolderOrACheckpoint) {
  const TempFolder folder;
  write_colour_classes(folder, "photos", 4);
  const at::Tensor pixels = at::randn({2, 3, 48, 48});
  for (ImageClassifier model : {tiny_resnet(), tiny_vit()}) {
    model->set_image_size(48);
    Trainer(
        classifier_config(model, folder,
                          {{"output_dir", folder / "run"}, {"save_strategy", "steps"}, {"overwrite_output_dir", true}}))
        .train();
    model->eval();
    for (const char* saved : {"run", "run/checkpoint-6"}) {
      ImageClassifier loaded = ImageClassifier::from_pretrained(folder / saved);
      EXPECT_TRUE(are_close(loaded->logits(pixels), model->logits(pixels)));
      EXPECT_EQ(loaded->class_names(), model->class_names());
      EXPECT_EQ(loaded->preprocessing().image_size, vision::Size(48));
      EXPECT_EQ(loaded->preprocessing().crop_fraction.has_value(), model->preprocessing().crop_fraction.has_value());
      EXPECT_EQ(loaded->preprocessing().mean, model->preprocessing().mean);
    }
  }
}

TEST(ImageClassifier, ReordersOrReplacesItsHead) {
  const TempFolder folder;
  const LogCapture log;
  ImageClassifier model = tiny_resnet();
  model->eval();
  model->save_pretrained(folder.path());
  const auto load = [&](const std::vector<std::string>& labels) {
    return ImageClassifier::from_pretrained(folder.path(), {.labels = labels, .logger = Logger(log.logger())});
  };
  const at::Tensor pixels = at::randn({2, 3, 32, 32});
  EXPECT_TRUE(are_close(load({"c", "b", "a"})->logits(pixels), model->logits(pixels).flip(1), 1e-6));
  EXPECT_EQ(log.text(), "");
  ImageClassifier other = load({"x", "y"});
  EXPECT_THAT(other->load_report().missing, ElementsAre("classifier.1.weight", "classifier.1.bias"));
  EXPECT_TRUE(are_close(other->features(pixels), model->features(pixels)));
  EXPECT_EQ(log.count("a new one replaces it"), 1);
}

TEST(ImageClassifier, KeepsTwoClassesOfOneName) {
  const TempFolder folder;
  ImageClassifier model = ImageClassifier::from_config(JsonObject::parse(
      R"({"model_type": "resnet", "hidden_sizes": [8], "depths": [1], "id2label": {"0": "crane", "1": "crane"}})"));
  model->save_pretrained(folder.path());
  EXPECT_TRUE(are_close(state_dict(*from_module(ImageClassifier::from_pretrained(folder.path()))),
                        state_dict(*from_module(model))));
}

TEST(ImageClassifier, HasTheLossOfItsProblemTypeUntilItsHeadIsReplaced) {
  const TempFolder folder;
  tiny_resnet()->save_pretrained(folder / "base");
  const auto load = [&](const std::string& name, const std::vector<std::string>& labels, const JsonObject& config) {
    return ImageClassifier::from_pretrained(
        folder / name, {.labels = labels, .config = config, .logger = Logger(nullptr, LogLevel::Error)});
  };
  const at::Tensor pixels = at::randn({2, 3, 32, 32});
  load("base", {"age"}, {{"problem_type", "regression"}})->save_pretrained(folder / "ages");
  const ModelOutput ages = load("ages", {}, {})->forward({{"inputs", pixels}, {"labels", at::tensor({3.0F, 5.0F})}});
  EXPECT_TRUE(are_close(ages.loss, at::mse_loss(ages.predictions.squeeze(1), ages.labels), 1e-5));
  const ModelOutput tags = load("base", {}, {{"problem_type", "multi_label_classification"}})
                               ->forward({{"inputs", pixels}, {"labels", at::ones({2, 3})}});
  EXPECT_TRUE(are_close(tags.loss, at::binary_cross_entropy_with_logits(tags.predictions, tags.labels), 1e-6));
  const ModelOutput classes = load("ages", {"x", "y"}, {})->forward({{"inputs", pixels}, {"labels", at::arange(2)}});
  EXPECT_TRUE(are_close(classes.loss, at::cross_entropy_loss(classes.predictions, classes.labels), 1e-6));
}

TEST(ImageClassifier, AVitTakesLoraAndShowsItsAttention) {
  const TempFolder folder;
  write_colour_classes(folder, "photos", 4);
  ImageClassifier model = tiny_vit();
  EXPECT_EQ(add_lora(*model, {.modules_to_save = {model->head_name()}}).size(), 12);
  Trainer(classifier_config(model, folder, {{"output_dir", folder / "run"}, {"log_attention_maps", true}})).train();
  EXPECT_FALSE(std::filesystem::is_empty(folder / "run/attention"));

  const Batch batch = {{"inputs", at::randn({2, 3, 32, 32})}};
  const std::vector<LoggedImage> overlays = vision::attention_overlays(model, batch);
  EXPECT_EQ(describe(overlays.at(1).pixels), "float32[3, 32, 32]");
  EXPECT_TRUE(overlays[1].pixels.le(model->preprocessing().denormalize(batch["inputs"][1]) + 1e-6).all().item<bool>());
  EXPECT_TRUE(are_close(ImageClassifier::from_pretrained(folder / "run")->logits(batch["inputs"]),
                        model->logits(batch["inputs"]), 1e-5));
  EXPECT_TRUE(fails<ModelError>([&] { vision::attention_overlays(tiny_resnet(), batch); }, {"needs a ViT"}));
}

TEST(ImageClassifier, ShowsItsWorstMistakesFirst) {
  const TempFolder folder;
  write_colour_classes(folder, "photos", 1);
  const vision::ImageList images = vision::image_folder(folder / "photos");
  const at::Tensor probabilities = at::tensor({0.3, 0.6, 0.1, 0.1, 0.8, 0.1, 0.7, 0.2, 0.1}).view({3, 3});
  const std::vector<LoggedImage> mistakes =
      vision::worst_mistakes(tiny_resnet(images.class_names()), images, probabilities.log());
  ASSERT_EQ(mistakes.size(), 2);
  EXPECT_EQ(mistakes[0].caption, "red, taken for blue 70% (0.jpg)");
  EXPECT_EQ(mistakes[1].caption, "blue, taken for green 60% (0.jpg)");
  EXPECT_EQ(mistakes[0].pixels.mean({1, 2}).argmax().item<int64_t>(), 0);
}

TEST(ImageClassifier, CaptionsAPreviewWithAnyLabels) {
  const auto caption = [](const at::Tensor& label) {
    return vision::preview(tiny_resnet(), {{"inputs", at::zeros({1, 3, 4, 4})}, {"labels", label.unsqueeze(0)}})[0]
        .caption;
  };
  EXPECT_EQ(caption(at::scalar_tensor(2, at::kLong)), "c");
  EXPECT_EQ(caption(at::tensor({0.25, 0.0, 0.75})), "c 75%, a 25%");
  EXPECT_EQ(caption(at::scalar_tensor(2.5)), "2.5");
  EXPECT_EQ(caption(at::tensor({1.0, 0.0, 1.0})), "1, 0, 1");
}

TEST(ImageClassifier, SaysWhatItCannotDo) {
  const auto making = [](const JsonObject& config) { return [=] { ImageClassifier::from_config(config); }; };
  EXPECT_TRUE(fails<ArgumentError>(making({{"architecture", "resnet50d"}}), {"resnet50d", ".pt2", "resnet18"}));
  EXPECT_TRUE(fails<ArgumentError>(making({{"model_type", "swin"}}), {"swin", ".pt2"}));
  EXPECT_TRUE(fails<ArgumentError>(making({{"model_type", "vit"}, {"hidden_size", 960'000}}), {"memory"}));
  EXPECT_TRUE(fails<ArgumentError>(making({{"architecture", "resnet18"}, {"num_clases", 2}}), {"num_classes"}));
  EXPECT_TRUE(fails<ArgumentError>([] { tiny_vit()->set_image_size(36); }, {"patches of 8", "36"}));
  EXPECT_TRUE(fails<DataError>([] { tiny_vit()->logits(at::zeros({1, 3, 40, 40})); }, {"32 by 32", "set_image_size"}));
  EXPECT_TRUE(fails<DataError>([] { tiny_resnet()->logits(at::zeros({1, 3, 8, 8}, at::kByte)); }, {"normalised"}));
}

}  // namespace
}  // namespace stoker::test
