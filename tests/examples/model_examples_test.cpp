#include <filesystem>
#include <string>
#include <vector>

#include <fmt/format.h>

#include <stoker/models/t5.h>

#include "models/tiny_models.h"
#include "support/process.h"
#include "support/testing.h"

namespace stoker::test {
namespace {

class ModelExamples : public ::testing::Test {
 protected:
  /// Saves `model` in the folder "model", with the test's tokenizer.
  template <class Holder>
  void save(Holder model) const {
    model->set_tokenizer(tokenizer);
    model->save_pretrained(folder / "model");
  }

  ProcessResult run(const std::string& program, std::vector<std::string> arguments) const {
    arguments.insert(arguments.end(), {"--output_dir=out", "--num_threads=1"});
    return Process(program, arguments, folder.path(), {"HF_HUB_OFFLINE=1", "HF_HOME=" + (folder / "hub")}).wait();
  }

  double result(const std::string& key) const {
    return JsonObject::parse(read_bytes(folder / "out/all_results.json")).get<double>(key);
  }

  TempFolder folder;
  models::Tokenizer tokenizer = models::Tokenizer::from_texts(std::vector<std::string>{"a b c", "b c a", "c a b"});
};

TEST_F(ModelExamples, BertLearnsToClassify) {
  models::BertConfig config = tiny_bert_config();
  config.hidden_size = 16;
  config.initializer_range = 0.2;
  save(tiny_bert(config));
  folder.write("data.csv", "text,label\na,yes\na c,yes\nb,no\nb c,no\n");
  const ProcessResult trained =
      run("stoker-bert-classification", {"model", "data.csv", "data.csv", "--max_steps=40", "--learning_rate=0.02"});
  ASSERT_EQ(trained.status, 0) << trained.output;
  EXPECT_EQ(result("eval_accuracy"), 1);
  EXPECT_THAT(models::BertForSequenceClassification::from_pretrained(folder / "out")->config().labels,
              ElementsAre("no", "yes"));
}

TEST_F(ModelExamples, Gpt2LearnsThroughItsLoraAndSavesIt) {
  save(scrambled<models::Gpt2>(models::Gpt2Config{
      .vocab_size = tokenizer.vocab_size(), .n_positions = 16, .n_embd = 16, .n_layer = 1, .n_head = 2}));
  std::string text;
  for (int i = 0; i < 100; ++i) {
    text += "a b c ";
  }
  folder.write("text", text);
  const auto perplexity_after = [&](const std::string& steps) {
    const ProcessResult trained =
        run("stoker-gpt2-lora", {"model", "text", steps, "--learning_rate=0.02", "--overwrite_output_dir"});
    EXPECT_EQ(trained.status, 0) << trained.output;
    return result("eval_perplexity");
  };
  const double before = perplexity_after("--max_steps=1");
  EXPECT_LT(perplexity_after("--max_steps=60"), 0.8 * before);
  EXPECT_TRUE(std::filesystem::exists(folder / "out/adapters/final/adapter_model.safetensors"));

  folder.write("short", "a b c");
  const ProcessResult refused = run("stoker-gpt2-lora", {"model", "short"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.output, HasSubstr("too short"));
}

TEST_F(ModelExamples, T5LearnsToTranslate) {
  set_seed(1);
  save(models::T5(models::T5Config{.vocab_size = tokenizer.vocab_size(),
                                   .d_model = 32,
                                   .d_kv = 16,
                                   .d_ff = 32,
                                   .num_layers = 1,
                                   .num_heads = 2,
                                   .dropout_rate = 0}));
  folder.write("data.csv", "source,target\na,b c\nb,c\nc c,a\n");
  const ProcessResult trained =
      run("stoker-t5-translation", {"model", "data.csv", "data.csv", "--max_steps=100", "--learning_rate=0.01"});
  ASSERT_EQ(trained.status, 0) << trained.output;
  EXPECT_EQ(result("eval_exact_match"), 1);
}

TEST_F(ModelExamples, TheRecommenderBeatsPopularity) {
  std::string log = "userId,movieId,timestamp\n";
  for (int user = 0; user < 40; ++user) {
    for (int time = 0; time < 8; ++time) {
      log += fmt::format("{},film{},{}\n", user, (user + time) % 40, time);
    }
  }
  folder.write("ratings.csv", log);
  const ProcessResult trained = run("stoker-next-item", {"ratings.csv", "--max_steps=80"});
  ASSERT_EQ(trained.status, 0) << trained.output;
  EXPECT_GT(result("test_recall_at_10"), 0.9);
  EXPECT_LT(result("popularity_recall_at_10"), 0.5);
  EXPECT_THAT(trained.output, HasSubstr("next for user 0: film8\n"));
}

TEST_F(ModelExamples, EachPrintsItsUsageWithoutArguments) {
  for (const char* program :
       {"stoker-bert-classification", "stoker-gpt2-lora", "stoker-t5-translation", "stoker-next-item"}) {
    const ProcessResult refused = Process(program, {}, folder.path()).wait();
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.output, HasSubstr(fmt::format("usage: {} ", program)));
  }
}

}  // namespace
}  // namespace stoker::test
