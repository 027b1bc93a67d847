#include "support/models.h"

namespace stoker::test {
namespace {

/// Registers the engine "recorded", and returns the options of each loader that it makes from now on.
std::vector<FileLoaderOptions>& record_engine_calls() {
  static std::vector<FileLoaderOptions> calls;
  if (std::ranges::count(loader_registry().names(), "recorded") == 0) {
    loader_registry().add("recorded",
                          [](OptionReader& own, const DataFiles& /*files*/, const FileLoaderOptions& options) {
                            calls.push_back(options);
                            return batch_loader(std::vector{line_batch({own.get("x", 1.0)})});
                          });
  }
  calls.clear();
  return calls;
}

Trainer trainer_on_files(const JsonObject& changes) {
  const auto files = std::make_shared<const DataFiles>(DataFiles{.paths = {"sessions"}});
  return Trainer({.model = std::make_shared<LineModel>(),
                  .args = sgd_args(changes),
                  .train_dataset = files,
                  .eval_dataset = files});
}

TEST(LoaderEngines, TheTrainerGivesFilesToTheNamedEngine) {
  const std::vector<FileLoaderOptions>& calls = record_engine_calls();
  Trainer trainer = trainer_on_files({{"data_loader_engine", R"({"name_": "recorded", "x": 3})"},
                                      {"train_sampling_strategy", "random"},
                                      {"max_sequence_length", 20},
                                      {"shuffle_buffer_size", 7},
                                      {"dataloader_drop_last", true},
                                      {"per_device_eval_batch_size", 5},
                                      {"data_seed", 11}});
  trainer.train();
  EXPECT_EQ(trainer.evaluate().at("eval_loss"), -9);
  const auto settings = [](const FileLoaderOptions& given) {
    return std::tuple(given.loader.batch_size, given.loader.shuffle, given.loader.drop_last, given.loader.seed,
                      given.shuffle_buffer_size, given.max_sequence_length);
  };
  ASSERT_EQ(calls.size(), 2U);
  EXPECT_THAT(settings(calls[0]), ::testing::FieldsAre(1, true, true, 11U, 7, 20));
  EXPECT_THAT(settings(calls[1]), ::testing::FieldsAre(5, false, false, 11U, 0, 20));
}

TEST(LoaderEngines, AMisspeltNameOrOptionGetsASuggestion) {
  record_engine_calls();
  const auto train_with = [](const char* engine) { trainer_on_files({{"data_loader_engine", engine}}).train(); };
  EXPECT_TRUE(fails<ArgumentError>([&] { train_with("recordd"); }, {"data loader engine", "did you mean 'recorded'"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { train_with(R"({"name_": "recorded", "y": 1})"); }, {"'y'"}));
}

}  // namespace
}  // namespace stoker::test
