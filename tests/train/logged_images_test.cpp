#include "support/events.h"
#include "support/models.h"

namespace stoker::test {
namespace {

class ImageSpy final : public Tracker {
 public:
  void on_log_images(const CallbackContext& /*context*/, std::string_view /*name*/,
                     const std::vector<LoggedImage>& images) override {
    seen = images;
  }
  std::vector<LoggedImage> seen;
};

TrainerConfig reporting_config(const std::string& folder) {
  return saving_config(folder, {{"report_to", "all"}, {"resume_from_checkpoint", "auto"}});
}

TEST(LoggedImages, ReachEveryTrackerAsBytesAndOutliveAResume) {
  const TempFolder folder;
  const auto spy = std::make_shared<ImageSpy>();
  Trainer first(reporting_config(folder.path()));
  first.add_callback(spy);
  first.add_callback(at_event("step_end", [](const CallbackContext& context) {
    context.trainer.log_images(
        "<i>pair", {{at::tensor({-1.0, 0.5, 2.0}).view({1, 3}), "<script>"}, {at::zeros({3, 2, 2}, at::kByte)}});
  }));
  first.add_callback(interrupt_at(2));
  first.train();
  EXPECT_THAT(to_vector(spy->seen.at(0).pixels.to(at::kLong).flatten()), ElementsAre(0, 128, 255));
  EXPECT_EQ(spy->seen.at(0).pixels.dim(), 3);

  Trainer(reporting_config(folder.path())).train();
  EXPECT_THAT(event_steps(folder / "runs", "<i>pair/1"), ElementsAre(1, 2));
  const std::string page = read_bytes(folder / "report.html");
  EXPECT_TRUE(mentions(page, {"&#60;i&#62;pair", "&#60;script&#62;", "data:image/png;base64,iVBORw0KGgo"}));
  EXPECT_THAT(page, Not(HasSubstr("<i>pair")));
}

TEST(LoggedImages, LeaveTheReportSmallAndRefuseOtherShapes) {
  const TempFolder folder;
  Trainer trainer(saving_config(folder.path(), {{"report_to", "html"}}));
  trainer.log_images("many", std::vector<LoggedImage>(100, {at::zeros({3, 300, 200}, at::kByte)}));
  EXPECT_THAT(read_bytes(folder / "report.html"), HasSubstr("the first 64 of 100"));
  EXPECT_LT(read_bytes(folder / "report.html").size(), 2'000'000);
  EXPECT_TRUE(fails<ArgumentError>([&] { trainer.log_images("x", {{at::zeros({8, 8, 3})}}); }, {"float32[8, 8, 3]"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { trainer.log_images("x", {{at::zeros({8, 8}, at::kLong)}}); }, {"int64"}));
}

TEST(ReportedConfusions, AreThoseOfEachSplit) {
  const TempFolder folder;
  const auto guesses = [](const std::vector<int64_t>& predicted, const std::vector<int64_t>& labels) {
    return tensor_dataset(
        {{"inputs", at::one_hot(at::tensor(predicted), 2).to(at::kFloat)}, {"labels", at::tensor(labels)}});
  };
  Trainer trainer({.model = supervised(torch::nn::Identity(), "cross_entropy"),
                   .args = quiet_args({{"output_dir", folder.path()}, {"report_to", "html"}}),
                   .eval_datasets = {{"day", guesses({0, 0, 0, 1}, {0, 0, 0, 0})}, {"night", guesses({0}, {1})}},
                   .metrics = {confusion_matrix(std::vector<std::string>{"cat", "<dog>"})}});
  trainer.evaluate();
  EXPECT_TRUE(mentions(
      read_bytes(folder / "report.html"),
      {"eval_day at step 0", "eval_night at step 0", "<th>&#60;dog&#62;</th>",
       R"(<th>cat</th><td class="c0" style="--shade:52%">3</td><td class="c1" style="--shade:30%">1</td><th>75%)"}));
}

}  // namespace
}  // namespace stoker::test
