#include <cmath>
#include <filesystem>

#include <stoker/eval/ranking.h>

#include "models/tiny_next_item.h"
#include "support/mock_device.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

using models::NextItem;
using models::NextItemConfig;

/// Six steps on `counting_lists`, with a checkpoint after every second where there is a `folder`.
TrainerConfig counting_config(const NextItem& model, const std::string& folder = "", const JsonObject& changes = {}) {
  TrainingArguments args = quiet_args({{"max_steps", 6}, {"learning_rate", 0.02}, {"per_device_train_batch_size", 8}});
  if (!folder.empty()) {
    args.update({{"output_dir", folder}, {"save_strategy", "steps"}, {"save_steps", 2}});
  }
  args.update(changes);
  return {.model = from_module(model), .args = args, .train_dataset = tensor_dataset(counting_lists())};
}

TensorDict weights_after(TrainerConfig config) {
  Trainer trainer(std::move(config));
  trainer.train();
  return send_to_device(copy_state_dict(trainer.model()), at::kCPU);
}

at::Tensor counting_scores(NextItem model) {
  model->eval();
  return scores_by_item(model->forward(counting_lists()));
}

TEST(NextItemTraining, LearnsAPatternBesideRawAndMissingNumbers) {
  Batch data = counting_lists();
  data.set("price", 1.7e9 + (at::rand_like(data["price"]) * 1e7));
  data["price"].slice(0, 0, 24, 3).fill_(NAN);
  data["age"].slice(0, 0, 24, 2).fill_(INFINITY);
  set_seed(1);
  const NextItemConfig tiny = tiny_next_item_config();
  const NextItem model(NextItemConfig{.schema = tiny.schema, .item_ids = tiny.item_ids, .d_model = 16, .dropout = 0});
  TrainerConfig config = counting_config(model, "", {{"max_steps", 90}, {"learning_rate", 0.01}});
  config.train_dataset = config.eval_dataset = tensor_dataset(data);
  config.metrics = {recall_at({1})};
  Trainer trainer(config);
  EXPECT_LT(trainer.evaluate().at("eval_recall_at_1"), 0.3);
  trainer.train();
  EXPECT_EQ(trainer.state().skipped_updates, 0);
  EXPECT_EQ(trainer.evaluate().at("eval_recall_at_1"), 1);
}

TEST(NextItemTraining, ResumesToTheSameWeights) {
  for (const std::optional<int64_t> num_negatives : {std::optional<int64_t>(), std::optional<int64_t>(4)}) {
    NextItemConfig config = tiny_next_item_config();
    config.num_negatives = num_negatives;
    const TempFolder folder;
    const TensorDict unbroken = weights_after(counting_config(tiny_next_item(config), folder / "first"));
    const std::string checkpoint = folder / "first/checkpoint-2";
    EXPECT_TRUE(are_close(weights_after(counting_config(NextItem::from_pretrained(checkpoint), folder / "second",
                                                        {{"resume_from_checkpoint", checkpoint}})),
                          unbroken));
  }
}

TEST(NextItemTraining, RefusesACheckpointOfOtherItemsOrFeatures) {
  const TempFolder folder;
  weights_after(counting_config(tiny_next_item(), folder.path()));
  const auto refuses = [&](const NextItemConfig& config, std::initializer_list<std::string_view> parts) {
    Trainer trainer(counting_config(tiny_next_item(config), folder.path(),
                                    {{"resume_from_checkpoint", "auto"}, {"allow_inexact_resume", true}}));
    EXPECT_TRUE(fails<ModelError>([&] { trainer.train(); }, parts));
    EXPECT_TRUE(
        fails<ModelError>([&] { trainer.load_model_trainer_states_from_checkpoint(folder / "checkpoint-2"); }, parts));
    EXPECT_TRUE(are_close(state_dict(trainer.model()), state_dict(*from_module(tiny_next_item(config)))));
  };
  NextItemConfig config = tiny_next_item_config();
  std::swap(config.item_ids[3], config.item_ids[4]);
  refuses(config, {"checkpoint-", "item 3 was 'item 3', and is now 'item 4'"});
  config.item_ids.emplace_back("new");
  refuses(config, {"12 item ids", "13"});
  config = tiny_next_item_config();
  config.schema = config.schema.select_by_name({"item", "kind", "age", "country", "price"});
  refuses(config, {"side features"});
}

TEST(NextItemTraining, IsRebuiltFromItsFolderOrFromACheckpointAlone) {
  NextItemConfig config = tiny_next_item_config();
  const std::vector<std::string> awkward = {"",        "007",        "caf\xC3\xA9",
                                            "caf\xE9", "a\r\n\"b\"", std::string("\0\xFF", 2)};
  std::ranges::copy(awkward, config.item_ids.begin());
  const NextItem model = tiny_next_item(config);
  const TempFolder folder;
  weights_after(counting_config(model, folder / "run", {{"save_in_background", true}}));
  std::filesystem::rename(folder / "run/checkpoint-6", folder / "moved");
  for (const char* name : {"run", "moved"}) {
    const NextItem loaded = NextItem::from_pretrained(folder / name);
    EXPECT_FALSE(loaded->is_training());
    EXPECT_EQ(loaded->config().item_ids, config.item_ids);
    EXPECT_EQ(loaded->config().schema, model->config().schema);
    EXPECT_TRUE(are_close(counting_scores(loaded), counting_scores(model))) << name;
  }
  EXPECT_EQ(NextItem::from_pretrained(folder / "moved", {.config = {{"top_k", 3}}})->config().top_k, 3);

  folder.write("moved/item_ids.json", R"({"item_ids": []})");
  EXPECT_TRUE(fails<IoError>([&] { NextItem::from_pretrained(folder / "moved"); }, {"not a whole", "item_ids.json"}));
  folder.write("run/item_ids.json", R"({"item_ids": ["a", null]})");
  EXPECT_TRUE(fails<IoError>([&] { NextItem::from_pretrained(folder / "run"); }, {"item 1", "null"}));
  std::filesystem::remove(folder / "run/item_ids.json");
  EXPECT_TRUE(fails<IoError>([&] { NextItem::from_pretrained(folder / "run"); }, {"no item_ids.json"}));
}

TEST(NextItemTraining, KeepsItsAdaptersInACheckpointAndMergesThemInItsFolder) {
  const NextItem model = tiny_next_item();
  add_lora(*model.ptr(), {.targets = {"items", "self_attention"}, .rank = 2});
  const TempFolder folder;
  weights_after(counting_config(model, folder.path()));
  EXPECT_FALSE(are_close(counting_scores(model), counting_scores(tiny_next_item()), 1e-2));
  EXPECT_TRUE(are_close(counting_scores(NextItem::from_pretrained(folder / "checkpoint-6")), counting_scores(model)));
  EXPECT_TRUE(are_close(counting_scores(NextItem::from_pretrained(folder.path())), counting_scores(model), 1e-4));
}

TEST(NextItemTraining, RecomputesItsBlocksToTheSameWeights) {
  for (const bool bf16 : {false, true}) {
    EXPECT_TRUE(are_close(
        weights_after(counting_config(tiny_next_item(), "", {{"bf16", bf16}, {"gradient_checkpointing", true}})),
        weights_after(counting_config(tiny_next_item(), "", {{"bf16", bf16}}))))
        << bf16;
  }
}

TEST(NextItemTraining, ShowsAttentionThatIsCausalAndFallsWithDistance) {
  NextItem model(NextItemConfig{.item_ids = {"a", "b"}, .initializer_range = 0});
  const AttentionCapture capture(*model);
  model->recommend({{"item_id", torch::tensor({{0, 1, 0}})}});
  const at::Tensor weights = torch::tensor({{1.0, 0.0, 0.0}, {0.5, 1.0, 0.0}, {1.0 / 3, 0.5, 1.0}}).pow(1.5);
  EXPECT_TRUE(are_close(capture.probabilities().at(1)[0][0], weights / weights.sum(1, true), 1e-5));
}

TEST(NextItemTraining, GivesOnAnAcceleratorWhatItGivesOnTheCpu) {
  if (!is_rank_of(1)) {
    return;
  }
  install_mock_device();
  NextItemConfig config = tiny_next_item_config();
  config.dropout = 0;
  NextItem on_cpu = tiny_next_item(config);
  NextItem on_device = tiny_next_item(config);
  EXPECT_TRUE(are_close(weights_after(counting_config(on_device, "", {{"device", "auto"}, {"optim", "sgd"}})),
                        weights_after(counting_config(on_cpu, "", {{"device", "cpu"}, {"optim", "sgd"}})), 1e-4));
  const at::Tensor scores = on_device->recommend(counting_lists()).scores;
  EXPECT_FALSE(scores.is_cpu());
  EXPECT_TRUE(are_close(scores.cpu(), on_cpu->recommend(counting_lists()).scores, 1e-3));
}

class DescribedLine final : public LineModel, public SelfDescribing {
 public:
  explicit DescribedLine(std::string file) : file_(std::move(file)) {}
  std::map<std::string, std::string> description_files() const override { return {{file_, "a line"}}; }
  void check_description(const std::filesystem::path& /*checkpoint*/) const override {}

 private:
  std::string file_;
};

TEST(SelfDescribingModels, AddTheirFilesToCheckpointsUnderFreeNamesOnly) {
  const TempFolder folder;
  const auto train = [&](const char* file) {
    Trainer({.model = std::make_shared<DescribedLine>(file),
             .args = sgd_args({{"output_dir", folder.path()}, {"save_strategy", "epoch"}}),
             .train_dataset = line_dataset({1})})
        .train();
  };
  for (const char* file : {"state.json", "manifest.json", "../outside"}) {
    EXPECT_TRUE(fails<ModelError>([&] { train(file); }, {file}));
  }
  train("about.txt");
  EXPECT_EQ(read_bytes(folder / "checkpoint-1/about.txt"), "a line");
}

}  // namespace
}  // namespace stoker::test
