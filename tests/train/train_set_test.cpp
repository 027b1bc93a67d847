#include "support/models.h"

namespace stoker::test {
namespace {

/// Draws from LibTorch's global generator for each sample, as an augmentation does.
class NoisyExamples : public torch::data::Dataset<NoisyExamples> {
 public:
  torch::data::Example<> get(size_t index) override {
    const auto row = static_cast<int64_t>(index);
    return {data_["inputs"][row] + at::randn({4}), data_["labels"][row]};
  }
  std::optional<size_t> size() const override { return 20; }

 private:
  TensorDict data_ = small_data(20);
};

/// All its passes share one position, as those over one open file do.
DataSource one_pass_at_a_time() {
  return make_stream([data = small_data(20), row = std::make_shared<int64_t>()](const StreamPass& /*pass*/) {
    *row = -1;
    return SampleReader([data, row]() -> std::optional<Sample> {
      if (++*row >= 20) {
        return std::nullopt;
      }
      return Sample{{"inputs", data["inputs"][*row]}, {"labels", data["labels"][*row]}};
    });
  });
}

TrainerConfig train_set_config(const std::string& form, const std::string& folder, int64_t steps) {
  TrainerConfig config = saving_config(folder, {{"eval_steps_on_train_set", steps},
                                                {"eval_strategy", "steps"},
                                                {"eval_steps", 1},
                                                {"max_steps", 6},
                                                {"resume_from_checkpoint", "auto"}});
  config.eval_dataset = tensor_dataset(small_data(4));
  config.metrics = {accuracy()};
  if (form == "stream") {
    config.train_dataset = one_pass_at_a_time();
  } else if (form == "loader") {
    config.train_dataset = torch_loader(torch::data::make_data_loader(NoisyExamples(), 4), {.num_batches = 5});
  }
  return config;
}

class TrainSetScores : public ::testing::TestWithParam<std::string> {};

TEST_P(TrainSetScores, LeaveTrainingAloneAndAreTheSameAfterAResume) {
  const TempFolder folder;
  Trainer plain(train_set_config(GetParam(), folder / "plain", 0));
  plain.train();
  Trainer scoring(train_set_config(GetParam(), folder / "scoring", 2));
  scoring.train();
  EXPECT_TRUE(are_close(copy_state_dict(scoring.model()), copy_state_dict(plain.model())));
  EXPECT_EQ(logged(scoring, "eval_loss"), logged(plain, "eval_loss"));
  EXPECT_EQ(logged(scoring, "train_set_accuracy").size(), 6U);
  EXPECT_THAT(logged(plain, "train_set_loss"), IsEmpty());

  Trainer first(train_set_config(GetParam(), folder / "broken", 2));
  first.add_callback(interrupt_at(4));
  first.train();
  Trainer second(train_set_config(GetParam(), folder / "broken", 2));
  second.train();
  EXPECT_TRUE(are_close(copy_state_dict(second.model()), copy_state_dict(plain.model())));
  EXPECT_EQ(logged(second, "train_set_loss"), logged(scoring, "train_set_loss"));
  EXPECT_EQ(second.evaluate().at("train_set_loss"), logged(scoring, "train_set_loss").back());
}

INSTANTIATE_TEST_SUITE_P(, TrainSetScores, ::testing::Values("dataset", "stream", "loader"),
                         [](const auto& info) { return info.param; });

TEST(Evaluation, ScoresTheFirstTrainingBatchesOrAllThatThereAre) {
  const auto model = std::make_shared<LineModel>();
  model->parameter().detach().fill_(1);
  for (const auto& [steps, loss] : {std::pair(2, 2.0), {9, 4.0}}) {
    Trainer trainer({.model = model,
                     .args = sgd_args({{"eval_steps_on_train_set", steps}, {"train_sampling_strategy", "sequential"}}),
                     .train_dataset = line_dataset({1, 3, 8}),
                     .eval_dataset = line_dataset({5})});
    EXPECT_EQ(trainer.evaluate().at("train_set_loss"), loss);
  }
  const LogCapture log;
  Trainer without({.model = model,
                   .args = quiet_args({{"eval_steps_on_train_set", 1}, {"log_level", "warning"}}),
                   .logger = log.logger()});
  EXPECT_EQ(without.evaluate(line_dataset({5})).at("eval_loss"), 5);
  EXPECT_EQ(log.count("no train_dataset"), 1);
}

TEST(Evaluation, TrainSetFiguresAreCurvesInTheRecords) {
  const TempFolder folder;
  TrainerConfig config = train_set_config("dataset", folder.path(), 1);
  config.args.report_to = {"all"};
  Trainer(config).train();
  EXPECT_THAT(read_bytes(folder / "report.html"), HasSubstr("train_set_accuracy"));
  const std::filesystem::directory_iterator events(folder / "runs");
  EXPECT_THAT(read_bytes(events->path().string()), HasSubstr("train_set/accuracy"));
}

}  // namespace
}  // namespace stoker::test
