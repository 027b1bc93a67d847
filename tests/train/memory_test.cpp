#include "runtime/memory/memory.h"

#include "runtime/platform/memory.h"
#include "support/models.h"

namespace stoker::test {
namespace {

constexpr double kMegabyte = 1 << 20;

/// A classifier that asks the allocator for the impossible when given more than `max_rows`, after drawing its dropout.
TrainerConfig cramped_config(int64_t max_rows, std::vector<int64_t>& rows_seen, const JsonObject& changes) {
  set_seed(2);
  const torch::nn::Sequential net(torch::nn::Linear(4, 8), torch::nn::Tanh(), torch::nn::Linear(8, 3));
  const auto forward = [max_rows, &rows_seen](torch::nn::Sequential& self, const Batch& batch) {
    rows_seen.push_back(num_rows(batch));
    const at::Tensor logits = self->forward(batch["inputs"]);
    // In the backward pass, when some gradients are there already.
    const at::Tensor outputs = logits + self[0]->parameters()[1].sum().mul(0);
    logits.register_hook([is_too_big = num_rows(batch) > max_rows](const at::Tensor& gradient) {
      return is_too_big ? at::empty({int64_t{1} << 58}) : gradient;
    });
    return cross_entropy(outputs, batch["labels"]);
  };
  const TensorDict data = small_data(40);
  data["labels"].slice(0, 0, 40, 3).fill_(kIgnoreIndex);
  TrainingArguments args = sgd_args({{"auto_find_batch_size", true},
                                     {"per_device_train_batch_size", 10},
                                     {"gradient_accumulation_steps", 2},
                                     {"num_train_epochs", 2}});
  args.update(changes);
  return {.model = from_module(net, forward), .args = args, .train_dataset = tensor_dataset(data)};
}

TEST(AutoFindBatchSize, HalvesTheMicroBatchAndKeepsTheResult) {
  std::vector<int64_t> rows;
  Trainer roomy(cramped_config(10, rows, {}));
  roomy.train();
  rows.clear();
  Trainer cramped(cramped_config(3, rows, {}));
  cramped.train();
  rows.resize(8);
  EXPECT_THAT(rows, ElementsAre(10, 5, 3, 3, 2, 2, 3, 3));
  EXPECT_TRUE(are_close(copy_state_dict(cramped.model()), copy_state_dict(roomy.model()), 1e-6));
  EXPECT_TRUE(are_close(logged(cramped, "loss"), logged(roomy, "loss"), 1e-6));
}

TEST(AutoFindBatchSize, KeepsTheGradientOfASubclassThatDifferentiatesByItself) {
  const auto gradient_norms = [](int64_t max_rows) {
    std::vector<int64_t> rows;
    TrainerConfig config = cramped_config(max_rows, rows, {});
    config.train_dataset = tensor_dataset(small_data(40));
    OwnBackwardTrainer trainer(config);
    trainer.train();
    return logged(trainer, "grad_norm");
  };
  EXPECT_TRUE(are_close(gradient_norms(5), gradient_norms(10), 1e-6));
}

TEST(AutoFindBatchSize, AResumedRunStartsAtTheSizeThatWasFound) {
  std::vector<int64_t> rows;
  Trainer whole(cramped_config(3, rows, {}));
  whole.train();
  const TempFolder folder;
  const JsonObject saving = {{"output_dir", folder.path()}, {"resume_from_checkpoint", "auto"}};
  Trainer first(cramped_config(3, rows, saving));
  first.add_callback(interrupt_at(1));
  first.train();
  rows.clear();
  Trainer second(cramped_config(3, rows, saving));
  second.train();
  EXPECT_EQ(std::ranges::max(rows), 3);
  EXPECT_TRUE(are_close(copy_state_dict(second.model()), copy_state_dict(whole.model())));
}

TEST(AutoFindBatchSize, GivesUpAtOneRowOrOnABatchThatCannotBeCut) {
  std::vector<int64_t> rows;
  EXPECT_TRUE(fails<OutOfMemoryError>([&] { Trainer(cramped_config(0, rows, {})).train(); }, {"float32[1, 4]"}));
  EXPECT_TRUE(
      fails<OutOfMemoryError>([&] { Trainer(cramped_config(3, rows, {{"auto_find_batch_size", false}})).train(); },
                              {"float32[10, 4]", "auto_find_batch_size"}));
  TrainerConfig config = cramped_config(3, rows, {});
  Batch with_edges = small_data(10);
  with_edges.set("edges", at::zeros({2, 30}));
  config.train_dataset = batch_loader(std::vector{with_edges});
  EXPECT_TRUE(fails<OutOfMemoryError>([&] { Trainer(config).train(); }, {"cannot be cut", "edges"}));
}

/// Holds `megabytes` for a moment in each forward pass.
TrainerConfig hungry_config(int64_t megabytes, const JsonObject& changes) {
  const auto forward = [megabytes](torch::nn::Sequential& net, const Batch& batch) {
    // Small pieces, which malloc keeps after they are freed.
    std::vector<at::Tensor> pieces(static_cast<size_t>(megabytes * 16));
    std::ranges::generate(pieces, [] { return at::ones({1 << 16}, at::kByte); });
    std::this_thread::sleep_for(std::chrono::milliseconds(megabytes));
    return cross_entropy(net->forward(batch["inputs"]), batch["labels"]);
  };
  return {.model = from_module(small_net(), forward),
          .args = quiet_args(changes),
          .train_dataset = tensor_dataset(small_data(8)),
          .eval_dataset = tensor_dataset(small_data(8))};
}

TEST(MemoryMetrics, EachStageReportsItsChangeAndPeakOnRequest) {
  empty_cache(at::kCPU);
  const auto before = static_cast<double>(platform::resident_bytes());
  Trainer trainer(hungry_config(200, {{"skip_memory_metrics", false}, {"max_steps", 1}}));
  Metrics metrics = trainer.train().metrics;
  metrics.merge(trainer.evaluate());
  metrics.merge(trainer.predict(trainer.config().eval_dataset).metrics);
  EXPECT_LT(metrics.at("init_mem_cpu_alloc_delta") + metrics.at("init_mem_cpu_peaked_delta"), 20 * kMegabyte);
  for (const std::string stage : {"train", "eval", "test"}) {
    EXPECT_GT(metrics.at(stage + "_mem_cpu_peak"), before + (190 * kMegabyte)) << stage;
  }
  EXPECT_GT(metrics.at("train_mem_cpu_alloc_delta") + metrics.at("train_mem_cpu_peaked_delta"), 190 * kMegabyte);
  EXPECT_FALSE(metrics.contains("train_mem_gpu_peak"));
  EXPECT_FALSE(Trainer(hungry_config(0, {{"max_steps", 1}})).train().metrics.contains("train_mem_cpu_peak"));
}

TEST(Memory, FiftyRunsInOneProcessKeepItFlat) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer's allocator keeps what is freed";
#endif
  const TempFolder folder;
  std::vector<double> megabytes;
  for (int run = 0; run < 50; ++run) {
    Trainer(hungry_config(8, {{"max_steps", 2},
                              {"output_dir", folder.path()},
                              {"overwrite_output_dir", true},
                              {"report_to", "all"},
                              {"eval_strategy", "epoch"},
                              {"save_strategy", "epoch"},
                              {"dataloader_num_workers", 2}}))
        .train();
    megabytes.push_back(static_cast<double>(platform::resident_bytes()) / kMegabyte);
  }
  RecordProperty("megabytes_after_runs_5_and_50", fmt::format("{:.1f} {:.1f}", megabytes[4], megabytes.back()));
  EXPECT_LT(megabytes.back() - megabytes[4], 4);
}

}  // namespace
}  // namespace stoker::test
