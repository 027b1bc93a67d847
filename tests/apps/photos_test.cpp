#include "vision/photos.h"

#include "support/ranks.h"

namespace stoker::test {
namespace {

class Photos : public ::testing::Test {
 protected:
  Photos() {
    tiny_resnet()->save_pretrained(folder / "resnet");
    write_colour_classes(folder, "photos", 10);
  }

  ProcessResult run(std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {"--model=resnet", "--num_threads=1"});
    return Process("stoker-vision", flags, folder.path(), {"HF_HUB_OFFLINE=1"}).wait();
  }
  ::testing::AssertionResult refuses(const std::vector<std::string>& flags,
                                     std::initializer_list<std::string_view> parts) const {
    const ProcessResult result = run(flags);
    return result.status == 2 ? mentions(result.output, parts) : ::testing::AssertionFailure() << result.output;
  }

  TempFolder folder;
};

TEST_F(Photos, AreLearntReportedAndLabelled) {
  const ProcessResult result =
      run({"--data=photos", "--per_device_train_batch_size=8", "--learning_rate=1e-2", "--balance_classes=true"});
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_TRUE(
      mentions(result.output, {"blue (10), green (10), red (10)", "24 images of 3 classes", "eval_accuracy 1.0000"}));
  EXPECT_TRUE(mentions(read_bytes(folder / "runs/vision/report.html"),
                       {"augmented samples", "Confusion matrix", "<th>green</th>"}));

  EXPECT_THAT(run({"--model=runs/vision", "--predict=photos/red/1.png"}).output, HasSubstr("1.png\tred\t0."));
  std::filesystem::create_directories(folder / "swapped");
  std::filesystem::rename(folder / "photos/red", folder / "swapped/Blue");
  EXPECT_THAT(run({"--model=runs/vision", "--eval=swapped", "--output_dir=check"}).output,
              HasSubstr("eval_accuracy 0.0000"));
  EXPECT_TRUE(mentions(read_bytes(folder / "check/report.html"), {"worst mistakes", "blue, taken for red"}));
}

TEST_F(Photos, ComeFromSplitFoldersAndResumeOnlyAsTheyWere) {
  write_colour_classes(folder, "set/Training_set", 4);
  write_colour_classes(folder, "set/val", 2);
  write_nested(folder, "set/test/unlabelled.png", to_stored_png(waves(8, 8)));
  write_nested(folder, "set/val/red/broken.jpg", "<html>");
  tiny_vit()->save_pretrained(folder / "vit");
  std::vector<std::string> flags = {"--data=set",
                                    "--model=vit",
                                    "--adapter=lora",
                                    "--mixup=true",
                                    "--max_steps=2",
                                    "--log_attention_maps",
                                    "--resume_from_checkpoint=auto"};
  EXPECT_TRUE(refuses(flags, {"broken.jpg", "web page", "skip_damaged"}));
  flags.emplace_back("--skip_damaged");
  const ProcessResult result = run(flags);
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_TRUE(mentions(result.output,
                       {"12 images", "evaluating on 6", "skipped 1 of 7", "has no class folders", "resuming from"}));
  EXPECT_THAT(read_bytes(folder / "runs/vision/report.html"), HasSubstr("attention rollout"));
  EXPECT_EQ(JsonObject::parse(read_bytes(folder / "runs/vision/all_results.json")).get<double>("skipped_images"), 1);
  EXPECT_TRUE(std::filesystem::exists(folder / "runs/vision/adapters/final/adapter_model.safetensors"));
  flags.emplace_back("--horizontal_flip=false");
  EXPECT_TRUE(refuses(flags, {"flip was true"}));
}

TEST_F(Photos, AreTrainedOnAndLabelledByTwoRanks) {
  const auto ranks = start_ranks(2, "stoker-vision",
                                 {"--model=resnet", "--data=photos", "--per_device_train_batch_size=4", "--max_steps=4",
                                  "--balance_classes", "--mixup", "--predict=photos/red"},
                                 folder.path(), {"HF_HUB_OFFLINE=1"});
  const ProcessResult first = ranks[0]->wait();
  const ProcessResult second = ranks[1]->wait();
  ASSERT_EQ(first.status + second.status, 0) << first.output << second.output;
  EXPECT_TRUE(mentions(first.output, {"eval_accuracy", "0.jpg\t", "9.png\t"}));
  EXPECT_THAT(second.output, Not(HasSubstr("0.jpg")));
}

TEST_F(Photos, ComeFromATableAndTheirLabelsGoToOne) {
  folder.write("list.csv", "Label;Image\nb;blue/0.jpg\nb;blue/1\nr;red/0.jpg\nr;red/1.png\n");
  const ProcessResult result = run({"--data=list.csv", "--image_root=photos", "--test_size=0.5", "--max_steps=1",
                                    "--predict=photos/green", "--predictions=labels.csv"});
  if (result.output.find("without stoker::tabular") != std::string::npos) {
    GTEST_SKIP() << "there is no stoker::tabular";
  }
  ASSERT_EQ(result.status, 0) << result.output;
  EXPECT_THAT(result.output, HasSubstr("2 images of 2 classes"));
  EXPECT_TRUE(mentions(read_bytes(folder / "labels.csv"), {R"("image","label","probability")", R"(9.png",)"}));
}

TEST_F(Photos, BadInputGetsOneMessageAndStatusTwo) {
  write_nested(folder, "one/cat/a.png", to_stored_png(waves(8, 8)));
  EXPECT_TRUE(refuses({}, {"give --data"}));
  EXPECT_TRUE(refuses({"--data=absent"}, {"no folder 'absent'"}));
  EXPECT_TRUE(refuses({"--data=one"}, {"'cat'", "nothing to learn"}));
  EXPECT_TRUE(refuses({"--data=one/cat"}, {"no folder for each class"}));
  EXPECT_TRUE(refuses({"--data=photos", "--adapter=lora"}, {"--freeze_except classifier.1"}));
  EXPECT_TRUE(refuses({"--data=photos", "--image_mean=0.5,0.5"}, {"3 channels", "2 means"}));
  EXPECT_TRUE(refuses({"--data=photos", "--label_column=kind"}, {"--label_column is for a table"}));
  EXPECT_TRUE(refuses({"--predict=photos", "--mixup=true"}, {"--mixup is for training"}));
}

}  // namespace
}  // namespace stoker::test
