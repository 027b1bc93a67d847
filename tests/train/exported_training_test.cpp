// An exported model under the Trainer.

#include "nn/exported_files.h"
#include "support/ranks.h"
#include "support/tensor_memory.h"

namespace stoker::test {
namespace {

TensorDict weights_after(const TrainerConfig& config) {
  Trainer(config).train();
  return copy_state_dict(*config.model);
}

at::Tensor logits_of(Model& model) {
  model.set_training(false);
  return model.forward(gpt_data(3)).predictions;
}

std::string log_of_training(const std::string& name, const TensorDict& data) {
  const LogCapture log;
  Trainer({.model = supervised(from_exported(exported_file(name)),
                               [](const at::Tensor& scores, const at::Tensor&) { return scores.mean(); }),
           .args = quiet_args({{"max_steps", 1}, {"per_device_train_batch_size", 6}, {"log_level", "warning"}}),
           .train_dataset = tensor_dataset(data),
           .logger = log.logger()})
      .train();
  return log.text();
}

TEST(ExportedTraining, WarnsOfWhatAGraphOfOneModeLacks) {
  EXPECT_TRUE(mentions(log_of_training("fixed.pt2", small_data(6)),
                       {"exported in evaluation mode", "'1' (BatchNorm1d)", "model.train()"}));
  const TensorDict odd{
      {"Values", at::ones({6, 3})}, {"hidden", at::zeros({6, 3}, at::kBool)}, {"labels", at::ones({6})}};
  EXPECT_TRUE(mentions(log_of_training("oddities.pt2", odd), {"random numbers in evaluation", "aten.rand_like"}));
  EXPECT_THAT(log_of_training("classifier-2.16.pt2", small_data(6)), IsEmpty());
}

TEST(ExportedTraining, ResumesToTheSameBytes) {
  const TempFolder folder;
  const JsonObject saving{
      {"output_dir", folder.path()}, {"save_strategy", "steps"}, {"save_steps", 2}, {"resume_from_checkpoint", "auto"}};
  TrainerConfig first = exported_gpt_config(saving);
  first.callbacks = {interrupt_at(3)};
  ASSERT_TRUE(Trainer(first).train().interrupted);
  const TensorDict resumed = weights_after(exported_gpt_config(saving));
  EXPECT_TRUE(are_close(resumed, weights_after(exported_gpt_config())));
  EXPECT_FALSE(are_close(resumed, state_dict(*exported_gpt_config().model)));
}

TEST(ExportedTraining, GradientCheckpointingSavesMemoryAndChangesNothing) {
  EXPECT_TRUE(are_close(weights_after(exported_gpt_config({{"gradient_checkpointing", true}})),
                        weights_after(exported_gpt_config())));
  const auto held_after_forward = [] {
    const std::shared_ptr<Model> model = exported_gpt_config().model;
    const TensorMemory memory;
    const ModelOutput output = model->forward(gpt_data(200));
    return memory.held();
  };
  const int64_t usual = held_after_forward();
  const GradientCheckpointingScope checkpointing;
  EXPECT_LT(held_after_forward(), usual / 2);
}

TEST(ExportedTraining, GetsTheFusedKernelsAndMixedPrecision) {
  const auto losses = [](const JsonObject& changes) {
    TrainerConfig config = exported_gpt_config(changes);
    config.args.per_device_train_batch_size = 64;
    config.train_dataset = tensor_dataset(gpt_data(64));
    for (const auto& block : unwrap_model(*config.model).children()) {
      block->eval();  // The kernels draw other dropout masks.
    }
    Trainer trainer(config);
    trainer.train();
    return logged(trainer, "loss");
  };
  const std::vector<double> plain = losses({{"use_fused_kernels", false}});
  EXPECT_TRUE(are_close(losses({}), plain, 1e-4));
  EXPECT_TRUE(are_close(losses({{"bf16", true}}), plain, 0.1));
  EXPECT_LT(plain.back(), plain.front());
}

TEST(ExportedTraining, TakesLoraByNameAndWritesItBackMerged) {
  const TempFolder folder;
  const TrainerConfig config = exported_gpt_config();
  const TensorDict before = copy_state_dict(*config.model);
  const at::Tensor untrained = logits_of(*config.model);
  EXPECT_THAT(add_lora(unwrap_model(*config.model), {.targets = {"qkv"}, .rank = 2}),
              ElementsAre("blocks.0.qkv", "blocks.1.qkv"));
  const TensorDict after = weights_after(config);
  for (const auto& [name, weight] : before) {
    EXPECT_TRUE(are_close(after[name], weight)) << name;
  }
  EXPECT_FALSE(are_close(logits_of(*config.model), untrained, 1e-3));
  save_weights(*config.model, folder / "merged.pt2");
  EXPECT_TRUE(are_close(logits_of(*from_exported(folder / "merged.pt2")), logits_of(*config.model), 1e-5));

  save_adapters(unwrap_model(*config.model), folder / "adapters");
  const std::shared_ptr<Model> fresh = exported_gpt_config().model;
  load_adapters(unwrap_model(*fresh), folder / "adapters");
  EXPECT_TRUE(are_close(logits_of(*fresh), logits_of(*config.model)));
}

TEST(ExportedTraining, TrainsCompressedLayers) {
  const TempFolder folder;
  const TrainerConfig config = exported_gpt_config({{"gradient_checkpointing", true}});
  compress_svd(unwrap_model(*config.model), {.rank = 2});
  EXPECT_TRUE(weights_after(config).contains("blocks.0.qkv.svd_up"));
  save_weights(*config.model, folder / "dense.pt2");
  EXPECT_TRUE(are_close(logits_of(*from_exported(folder / "dense.pt2")), logits_of(*config.model), 1e-4));
}

TEST(ExportedTraining, WritesItsWeightsBackEvenOnceTheArchiveIsGone) {
  const TempFolder folder;
  TrainerConfig config = exported_gpt_config();
  config.model = from_exported(folder.write("net.pt2", read_bytes(exported_file("gpt-2.11.pt2"))));
  std::filesystem::remove(folder / "net.pt2");
  const TensorDict trained = weights_after(config);
  save_weights(*config.model, folder / "trained.PT2");
  const std::shared_ptr<Model> again = from_exported(folder / "trained.PT2");
  EXPECT_TRUE(are_close(state_dict(*again), trained));
  EXPECT_FALSE(are_close(again->forward(gpt_data(3)).predictions, logits_of(*config.model))) << "it still has dropout";
  EXPECT_TRUE(are_close(logits_of(*again), logits_of(*config.model)));
  EXPECT_TRUE(
      fails<ArgumentError>([&] { save_weights(LineModel(), folder / "line.pt2"); }, {"line.pt2", "from_exported"}));
}

TEST(ExportedTraining, PredictsWithoutTheLabelsThatItsLossTakes) {
  const TrainerConfig config = exported_gpt_config();
  Trainer trainer(config);
  const PredictionOutput output = trainer.predict(tensor_dataset({{"ids", gpt_data(3)["ids"]}}));
  EXPECT_TRUE(are_close(output.predictions, logits_of(*config.model), 1e-5));
  EXPECT_FALSE(output.metrics.contains("test_loss"));
}

TEST(ExportedTraining, ShowsItsAttention) {
  const std::shared_ptr<Model> model = exported_gpt_config().model;
  const AttentionCapture capture(unwrap_model(*model));
  model->forward(gpt_data(3));
  ASSERT_EQ(capture.probabilities().size(), 2);
  const at::Tensor last = capture.probabilities().at(1);
  EXPECT_TRUE(are_close(last.tril().sum(3), at::ones({3, 2, 6}), 1e-6));
}

TEST(ExportedTraining, TwoRanksMatchOne) {
  if (!is_rank_of(2)) {
    return;
  }
  const auto without_dropout = [](const JsonObject& changes) {
    const TrainerConfig config = exported_gpt_config(changes);
    unwrap_model(*config.model).named_children()["blocks"]->eval();
    return weights_after(config);
  };
  const TensorDict together = without_dropout({{"per_device_train_batch_size", 2}, {"optim", "sgd"}});
  EXPECT_TRUE(is_same_on_all_ranks(together));
  EXPECT_TRUE(are_close(together, without_dropout({{"ddp_enabled", false}, {"optim", "sgd"}}), 1e-5));
}

}  // namespace
}  // namespace stoker::test
