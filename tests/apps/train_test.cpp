#include <fmt/format.h>

#include "nn/exported_files.h"
#include "support/process.h"

namespace stoker::test {
namespace {

class TrainProgram : public ::testing::Test {
 protected:
  TrainProgram() {
    save_safetensors({{"x", data["inputs"].to(at::kDouble)}, {"y", data["labels"].to(at::kByte)}},
                     folder / "data.safetensors");
  }

  ProcessResult run(std::vector<std::string> arguments, const std::string& model = "classifier-2.16.pt2") const {
    arguments.insert(arguments.begin(), "--model=" + (model.starts_with("runs") ? model : exported_file(model)));
    return Process("stoker-train", arguments, folder.path()).wait();
  }

  /// Returns the bytes of the weights after the same short run.
  std::string train_on(const std::string& source, std::vector<std::string> arguments = {}) const {
    arguments.insert(arguments.end(), {"--train=" + source, "--loss=cross_entropy", "--learning_rate=0.05",
                                       "--overwrite_output_dir=true"});
    const ProcessResult result = run(arguments);
    EXPECT_EQ(result.status, 0) << result.output;
    return read_bytes(folder / "runs/train/model.safetensors");
  }

  ::testing::AssertionResult refuses(const std::vector<std::string>& arguments,
                                     std::initializer_list<std::string_view> parts) const {
    const ProcessResult result = run(arguments);
    return result.status == 2 ? mentions(result.output, parts) : ::testing::AssertionFailure() << result.output;
  }

  TempFolder folder;
  TensorDict data = small_data(96);
};

TEST_F(TrainProgram, TrainsEvaluatesPredictsAndSavesForPython) {
  const ProcessResult result =
      run({"--train=data.safetensors", "--eval=data.safetensors", "--loss=cross_entropy", "--metrics=accuracy,F1",
           "--learning_rate=0.05", "--num_train_epochs=6", "--predict_file=data.safetensors"});
  ASSERT_EQ(result.status, 0) << result.output;
  const std::shared_ptr<Model> trained = from_exported(folder / "runs/train/model.pt2");
  EXPECT_TRUE(are_close(state_dict(*trained), load_safetensors(folder / "runs/train/model.safetensors").tensors));
  trained->set_training(false);
  const at::Tensor logits = trained->forward(data).predictions;
  EXPECT_TRUE(are_close(load_arrays(folder / "runs/train/predictions.npy")["predictions"], logits, 1e-5));
  const auto accuracy = logits.argmax(1).eq(data["labels"]).to(at::kDouble).mean().item<double>();
  EXPECT_GT(accuracy, 0.8);
  EXPECT_TRUE(mentions(result.output, {fmt::format("\neval_accuracy {:.6g}\n", accuracy), "\neval_f1 "}));
}

TEST_F(TrainProgram, FindsItsArraysUnderTheUsualNames) {
  const std::string expected = train_on("data.safetensors");
  std::filesystem::create_directory(folder / "arrays");
  save_npy(data["inputs"], folder / "arrays/X_train.npy");
  save_npy(data["labels"].to(at::kInt).unsqueeze(1), folder / "arrays/y_train.npy");
  save_npy(data["inputs"].flip(0), folder / "arrays/X_test.npy");
  EXPECT_TRUE(train_on("arrays") == expected);
  save_npy(data["inputs"], folder / "features.npy");
  save_npy(data["labels"].to(at::kDouble), folder / "y_train.npy");
  EXPECT_TRUE(train_on("y_train.npy,features.npy") == expected);
  save_safetensors({{"input", data["inputs"]}, {"kind", data["labels"]}, {"id", data["labels"]}},
                   folder / "named.safetensors");
  EXPECT_TRUE(train_on("named.safetensors", {"--label_names=kind"}) == expected);
}

TEST_F(TrainProgram, ReadsTablesAndRemembersTheirColumnsAndClasses) {
  const std::vector<std::string> names = {"=cat", "dog", "fox"};
  std::string table = "Id;Kind;a;b;c;d\n";
  std::string reordered = "d,c,b,a\n";
  for (int64_t i = 0; i < 96; ++i) {
    const auto value = [&](int64_t column) { return data["inputs"][i][column].item<float>(); };
    table += fmt::format("{};{};{};{};{};{}\n", i, names[data["labels"][i].item<int64_t>()], value(0), value(1),
                         value(2), value(3));
    reordered += fmt::format("{},{},{},{}\n", value(3), value(2), value(1), value(0));
  }
  folder.write("table.csv", table);
  folder.write("new.csv", reordered);
  if (mentions(run({"--eval=table.csv"}).output, {"no stoker::tabular"})) {
    GTEST_SKIP() << "this build reads no tables";
  }
  EXPECT_TRUE(
      refuses({"--train=table.csv", "--loss=cross_entropy", "--label_column=kind"}, {"5 columns", "--input_columns"}));
  const std::string expected = train_on("data.safetensors");
  EXPECT_TRUE(train_on("table.csv", {"--input_columns=a, b,c,D", "--label_column=kind"}) == expected);
  ASSERT_EQ(run({"--predict_file=new.csv", "--predictions=out.csv"}, "runs/train/model.pt2").status, 0);
  const std::string written = read_bytes(folder / "out.csv");
  EXPECT_THAT(written, HasSubstr(R"("label","prediction_=cat","prediction_dog","prediction_fox")"));
  EXPECT_THAT(written, HasSubstr("\n\"'=cat\","));

  folder.write("typo.csv", "y,a,b,c,d\ncat,1,2,3,4\nCat,1,2,3,4\ndog,1,2,3,4\nfox,1,2,3,4\n");
  EXPECT_TRUE(refuses({"--train=typo.csv", "--loss=cross_entropy"}, {"4 classes Cat, cat", "the model has 3"}));
  folder.write("foxes.csv", "kind,a,b,c,d\nfox,1,2,,4\nfox,4,3,2,1\n");
  const ProcessResult again = run(
      {"--train=foxes.csv", "--loss=cross_entropy", "--fill_missing=0", "--output_dir=again"}, "runs/train/model.pt2");
  ASSERT_EQ(again.status, 0) << again.output;
  EXPECT_EQ(JsonObject::parse(read_bytes(folder / "again/table.json")).get<std::vector<std::string>>("class_names"),
            names);
}

TEST_F(TrainProgram, TakesTheModelsOwnLossAndLora) {
  save_safetensors(gpt_data(16), folder / "text.safetensors");
  const ProcessResult result = run({"--train=text.safetensors", "--eval=text.safetensors", "--adapter=lora",
                                    "--adapter_rank=2", "--adapter_targets=blocks.1", "--learning_rate=0.05"},
                                   "gpt-2.16.pt2");
  ASSERT_EQ(result.status, 0) << result.output;
  const TensorDict before = state_dict(*exported_gpt_config().model);
  const TensorDict after = load_safetensors(folder / "runs/train/model.safetensors").tensors;
  EXPECT_EQ(after.size(), before.size());
  for (const auto& [name, weight] : before) {
    EXPECT_EQ(after[name].equal(weight), name != "blocks.1.qkv.weight" && name != "blocks.1.out.weight") << name;
  }
  EXPECT_TRUE(std::filesystem::exists(folder / "runs/train/adapters/adapter_config.json"));
}

TEST_F(TrainProgram, WarnsWhereALanguageModelsLabelsWouldGoUnshifted) {
  save_safetensors({{"ids", gpt_data(4)["ids"]}, {"labels", gpt_data(4)["ids"]}}, folder / "text.safetensors");
  const ProcessResult result =
      run({"--eval=text.safetensors", "--loss=cross_entropy", "--metrics=accuracy"}, "gpt-2.16.pt2");
  EXPECT_TRUE(mentions(result.output, {"which --loss replaces", "do not shift"}));
}

TEST_F(TrainProgram, SaysWhatToChange) {
  EXPECT_TRUE(refuses({"--train=data.safetensors"}, {"give --loss", "float32[8, 3]"}));
  EXPECT_TRUE(refuses({"--train=data.safetensors", "--loss=mse", "--metrics=auc"}, {"'auc'", "accuracy"}));
  EXPECT_TRUE(refuses({"--predict_file=data.safetensors", "--predictions=out.txt"}, {".npy"}));
  EXPECT_TRUE(refuses({"--train=data.safetensors", "--loss=mse", "--input_columns=a"}, {"--input_columns", "table"}));
  save_safetensors({{"a", data["inputs"]}, {"b", data["inputs"]}, {"y", at::ones({3})}}, folder / "two.safetensors");
  EXPECT_TRUE(refuses({"--train=two.safetensors", "--loss=mse"},
                      {"no array for the model's argument 'input'", "a: float32[96, 4]"}));
  save_safetensors({{"x", data["inputs"]}, {"y", at::ones({3})}}, folder / "short.safetensors");
  EXPECT_TRUE(refuses({"--train=short.safetensors", "--loss=mse"}, {"one row for each sample"}));
  save_npy(data["inputs"], folder / "x.npy");
  EXPECT_TRUE(refuses({"--train=x.npy", "--loss=mse"}, {"no array of numbers 'labels'", "--label_names"}));
  save_npy(data["labels"] + 1, folder / "y.npy");
  EXPECT_TRUE(refuses({"--train=x.npy,y.npy", "--loss=nll"}, {"the label 3", "classes 0 to 2"}));
  EXPECT_TRUE(refuses({"--train=data.safetensors", "--loss=nll", "--predict_file=y.npy"}, {"'y.npy'"}));
  EXPECT_TRUE(refuses({"--train=data.safetensors", "--loss=mse", "--metrics=f1"}, {"f1 is for classes"}));
  EXPECT_FALSE(std::filesystem::exists(folder / "runs"));
}

}  // namespace
}  // namespace stoker::test
