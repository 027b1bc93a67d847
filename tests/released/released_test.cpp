// The two promises: programs written against a release keep working, and what they stored keeps opening.

#include <stoker/models/next_item.h>

#include "checkpoint/contents.h"
#include "core/json/json_values.h"
#include "support/events.h"
#include "support/models.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

std::string stored_by_release(const std::string& name) {
  return source_path("tests/fixtures/version-1/" + name);
}

TEST(ReleasedProgram, ThatOverridesEveryVirtualMethodStillWorks) {
  const TempFolder folder;
  const ProcessResult result = Process("stoker-released-subclass", {}, folder.path()).wait();
  EXPECT_EQ(result.status, 0) << result.output;
}

TEST(ReleasedProgram, ThatOwnsItsLoopAndNamesEveryArgumentStillWorks) {
  const TempFolder folder;
  const ProcessResult result = Process("stoker-released-host_loop", {}, folder.path()).wait();
  EXPECT_EQ(result.status, 0) << result.output;
}

/// Leaves out what belongs to one process: its clock, its event file, and the order of its parameters' addresses.
nlohmann::json comparable(nlohmann::json state) {
  if (state.is_structured()) {
    for (nlohmann::json& inner : state) {
      inner = comparable(inner);
    }
  }
  for (const char* key : {"seconds", "file", "bytes"}) {
    if (state.contains(key)) {
      state[key] = nullptr;
    }
  }
  if (state.is_array() && !state.empty() && state.front().contains("name")) {
    std::ranges::sort(state.get_ref<nlohmann::json::array_t&>(), {},
                      [](const auto& entry) { return entry["name"].dump(); });
  }
  return state;
}

/// An output folder as the release left it at step 4, in the hands of the same program on today's library.
class ReleasedRun : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    std::filesystem::copy(stored_by_release(GetParam()), output_, std::filesystem::copy_options::recursive);
  }

  /// Returns what rank 0 printed.
  std::string resume(std::vector<std::string> flags = {}) const {
    flags.insert(flags.begin(), GetParam());
    std::vector<ProcessResult> results;
    for (const auto& rank :
         start_ranks(GetParam() == "two_ranks" ? 2 : 1, "stoker-released-runs", flags, folder_.path())) {
      results.push_back(rank->wait());
      EXPECT_EQ(results.back().status, 0) << results.back().output;
    }
    EXPECT_THAT(results.front().output, HasSubstr("at step 4"));
    return results.front().output;
  }

  TempFolder folder_;
  std::string output_ = folder_ / GetParam();
};

TEST_P(ReleasedRun, ResumesWithNoStateDropped) {
  resume({"--resume_from_checkpoint", GetParam() + "/checkpoint-4", "--output_dir=again", "--max_train_seconds=1e-9"});
  const CheckpointContents stored = CheckpointContents::read(output_ + "/checkpoint-4");
  CheckpointContents again = CheckpointContents::read(folder_ / "again/checkpoint-4");
  EXPECT_TRUE(are_close(again.weights, stored.weights));
  EXPECT_EQ(again.trainer_state.to_json_text(), stored.trainer_state.to_json_text());
  for (const auto& [name, part] : stored.parts) {
    // A subclass of a built-in callback now has the built-in's key, and counts among those.
    const bool is_rekeyed = name.find("Stopping") != std::string::npos;
    const std::string own_key = name.starts_with("callback/released::") ? "0" : "1";
    SavedState& saved = again.parts[is_rekeyed ? "callback/stoker::EarlyStoppingCallback/" + own_key : name];
    nlohmann::json values = saved.values.json();
    if (name.ends_with("run")) {  // The release saved neither of these.
      saved.tensors.erase("loss_curve");
      values.erase("tokens");
    }
    EXPECT_TRUE(are_close(saved.tensors, part.tensors)) << name;
    EXPECT_EQ(comparable(values), comparable(part.values.json())) << name;
  }
}

TEST_P(ReleasedRun, EndsWithTheWeightsThatTheReleaseReached) {
  const std::string printed = resume();
  EXPECT_THAT(printed, Not(HasSubstr("[warning]")));
  const TensorDict expected = load_safetensors(output_ + "/final.safetensors").tensors;
  // The tolerances are for other processors.
  EXPECT_TRUE(are_close(load_safetensors(output_ + "/model.safetensors").tensors, expected,
                        GetParam() == "fp16" ? 2e-3 : 2e-5));
  EXPECT_EQ(checkpoints_in(output_).back(), GetParam() == "best" ? 8 : 9);
  if (GetParam() == "records") {
    EXPECT_THAT(printed, HasSubstr("counted 9"));
    EXPECT_THAT(read_bytes(output_ + "/report.html"), HasSubstr("three steps are done"));
    EXPECT_EQ(event_steps(output_ + "/runs", "train/loss"), to_vector(at::arange(1, 10)));
    EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(output_ + "/runs")), 2) << "the first is kept";
  }
}

INSTANTIATE_TEST_SUITE_P(FormatVersion1, ReleasedRun,
                         ::testing::Values("ema", "records", "best", "fp16", "torch_optim", "recurrent", "two_ranks",
                                           "lora", "svd", "next_item"),
                         [](const auto& info) { return info.param; });

TEST(FormatVersion1, SavedAdaptersLoadWithTheModulesThatWereSavedBesideThem) {
  torch::nn::Sequential net({{"first", Linear(4, 12)}, {"middle", Linear(12, 12)}, {"head", Linear(12, 3)}});
  EXPECT_THAT(load_adapters(*net, stored_by_release("saved_adapters")),
              ::testing::UnorderedElementsAre("first", "middle"));
  const TensorDict trained = load_safetensors(stored_by_release("lora/final.safetensors")).tensors;
  const TensorDict loaded = state_dict(*from_module(net));
  EXPECT_THAT(loaded.names(), ::testing::UnorderedElementsAreArray(trained.names()));
  for (const auto& [name, tensor] : loaded) {
    const bool is_of_the_base =
        name == "first.weight" || name == "first.bias" || name == "middle.weight" || name == "middle.bias";
    EXPECT_NE(static_cast<bool>(are_close(tensor, trained[name])), is_of_the_base) << name;
  }
}

TEST(FormatVersion1, ASavedNextItemModelLoadsAndScoresAsItDid) {
  const auto model = models::NextItem::from_pretrained(stored_by_release("saved_next_item"));
  EXPECT_THAT(model->config().item_ids, ElementsAre("tea", "milk", "bread", "jam", "eggs", "rice"));
  EXPECT_THAT(model->load_report().missing, IsEmpty());
  EXPECT_THAT(model->load_report().unexpected, IsEmpty());
  const at::Tensor lists = (at::arange(24).unsqueeze(1) + at::arange(4)).remainder(6);
  const JsonObject results = JsonObject::parse(read_bytes(stored_by_release("saved_next_item/all_results.json")));
  EXPECT_NEAR(model.ptr()->forward({{"item_id", lists}}).loss.item<double>(), results.get<double>("eval_loss"), 1e-5);
}

}  // namespace
}  // namespace stoker::test
