#include "checkpoint/manifest.h"
#include "fuzz/readers.h"
#include "io/files/crc32.h"
#include "support/models.h"

namespace stoker::test {
namespace {

TEST(Crc32c, GivesTheStandardCheckValueInAnyPieces) {
  EXPECT_EQ(crc32c("123456789"), 0xE3069283U);
  EXPECT_EQ(crc32c("456789", crc32c("123")), 0xE3069283U);
}

std::string random_name(Rng& rng) {
  const std::vector<std::string> pieces = {"a", "layer.0", "é", "\"", " ", "語", "\n", "_"};
  std::string name = "n";
  for (int64_t i = rng.below(4); i > 0; --i) {
    name += pieces[rng.below(std::ssize(pieces))];
  }
  return name;
}

TensorDict random_tensors(Rng& rng) {
  const std::vector dtypes = {at::kBool, at::kByte, at::kShort, at::kLong, at::kHalf, at::kFloat, at::kDouble};
  TensorDict tensors;
  for (int64_t count = rng.below(4); count > 0; --count) {
    std::vector<int64_t> shape(rng.below(4));
    std::ranges::generate(shape, [&] { return rng.below(4); });
    tensors.set(random_name(rng), at::randint(3, shape, make_generator(rng)).to(dtypes[rng.below(std::ssize(dtypes))]));
  }
  return tensors;
}

Manifest random_manifest(Rng& rng) {
  Manifest manifest{.info = {.total_steps = rng.below(1e15), .run_index = rng.below(9)}};
  for (int64_t count = rng.below(4); count > 0; --count) {
    manifest.files[random_name(rng)] = {.bytes = rng() >> 8U, .crc32c = static_cast<uint32_t>(rng())};
  }
  return manifest;
}

std::string damaged(std::string bytes, Rng& rng) {
  constexpr std::string_view kLikely = "0123456789-[]{},:\"e.";
  const auto at = static_cast<size_t>(rng.below(std::ssize(bytes)));
  const char replacement = rng.uniform() < 0.5 ? kLikely[rng.below(kLikely.size())] : static_cast<char>(rng());
  const int64_t kind = rng.below(8);
  return kind == 0 ? bytes.erase(at) : bytes.replace(at, kind == 1 ? 0 : 1, kind == 2 ? 0 : 1, replacement);
}

TEST(Readers, GiveBackRandomTensorsAndSurviveAnyDamageToThem) {
  const TempFolder folder;
  int refused = 0;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Rng rng(seed);
    const TensorDict tensors = random_tensors(rng);
    save_safetensors(tensors, folder / "file", {{random_name(rng), random_name(rng)}});
    ASSERT_TRUE(are_close(load_safetensors(folder / "file").tensors, tensors)) << "seed " << seed;
    const std::string bytes = read_bytes(folder / "file");
    for (int round = 0; round < 20; ++round) {
      refused += static_cast<int>(read_as_every_format(damaged(bytes, rng)) == 0);
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST(Readers, GiveBackRandomManifestsAndNeverTakeADamagedOneForAnother) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Rng rng(seed);
    const Manifest manifest = random_manifest(rng);
    const std::string text = manifest.to_text();
    ASSERT_EQ(Manifest::parse(text).files, manifest.files) << "seed " << seed;
    for (int round = 0; round < 30; ++round) {
      if (const std::string changed = damaged(text, rng); read_as_every_format(changed) > 0) {
        EXPECT_EQ(Manifest::parse(changed).to_text(), text) << "seed " << seed;
      }
    }
  }
}

TEST(Manifest, MayNotPointOutOfItsFolder) {
  for (const char* name : {"../model", "/etc/passwd", "..", ""}) {
    EXPECT_TRUE(
        fails<IoError>([&] { Manifest::parse(Manifest{.files = {{name, {}}}}.to_text()); }, {"plain file name"}));
  }
}

/// The run behind tests/fixtures/version-1. Those files never change. It uses no random numbers that depend on
/// LibTorch's build.
class FixtureTrainer : public Trainer {
 public:
  explicit FixtureTrainer(const std::string& folder) : Trainer(config_for(folder)) {
    register_state("counter", tensor_state({{"steps", counter_}}));
    add_callback(at_event("step_end", [this](const CallbackContext& /*context*/) { counter_ += 1; }));
  }
  int64_t counter() const { return counter_.item<int64_t>(); }

 protected:
  std::vector<NamedOptimizer> create_optimizer() override {
    const std::vector<at::Tensor> all = model().named_parameters().tensors();
    const auto plain = std::make_shared<torch::optim::RMSprop>(std::vector(all.begin() + 1, all.end()), 0.01);
    return {{.name = "fused", .optimizer = adamw({{.parameters = {all.front()}}}, {.learning_rate = 0.05})},
            {.name = "plain", .optimizer = torch_optimizer(plain)}};
  }

 private:
  static TrainerConfig config_for(const std::string& folder) {
    namespace nn = torch::nn;
    const nn::Sequential net(nn::Linear(nn::LinearOptions(4, 3).bias(false)), nn::BatchNorm1d(3));
    net->parameters().front().detach().copy_(at::arange(12.0).cos().view({3, 4}));
    const auto rows = [](double first, int64_t count) {
      const at::Tensor inputs = (at::arange(4 * count, at::kDouble) + first).square().sin().view({count, 4});
      return tensor_dataset({{"inputs", inputs.to(at::kFloat)}, {"labels", inputs.slice(1, 0, 3).argmax(1)}});
    };
    TrainerConfig config = saving_config(folder, {{"eval_strategy", "steps"},
                                                  {"eval_steps", 2},
                                                  {"warmup_steps", 2},
                                                  {"load_best_model_at_end", true},
                                                  {"report_to", "all"},
                                                  {"num_threads", 1}});
    config.model = supervised(net, "cross_entropy");
    config.train_dataset = rows(0, 20);
    config.eval_dataset = rows(100, 9);
    config.callbacks = {std::make_shared<EarlyStoppingCallback>(EarlyStoppingOptions{.patience = 5})};
    return config;
  }

  at::Tensor counter_ = at::zeros({}, at::kLong);
};

TEST(FormatVersion1, StillResumesToTheResultThatItsOwnReleaseReached) {
  const std::string fixture = source_path("tests/fixtures/version-1");
  const TempFolder folder;
  FixtureTrainer trainer(folder.path());
  EXPECT_EQ(trainer.train({.resume_from_checkpoint = fixture + "/checkpoint-4"}).global_step, 9);
  EXPECT_EQ(trainer.counter(), 9);
  EXPECT_THAT(logged_steps(trainer, "eval_loss"), ElementsAre(2, 4, 6, 8, 9));
  EXPECT_TRUE(are_close(load_safetensors(folder / "checkpoint-9/model.safetensors").tensors,
                        load_safetensors(fixture + "/step-9.safetensors").tensors, 1e-5));
}

}  // namespace
}  // namespace stoker::test
