#include <nlohmann/json.hpp>

#include <stoker/models/gpt2.h>

#include "support/models.h"

namespace stoker::test {
namespace {

using models::Gpt2;
using models::Gpt2Config;

/// What tests/reference/record.py saved from Hugging Face.
struct Reference {
  TensorDict group(const std::string& name) const {
    TensorDict members;
    for (const auto& [key, tensor] : tensors) {
      if (key.starts_with(name + "/")) {
        members.set(key.substr(name.size() + 1), tensor);
      }
    }
    return members;
  }

  Gpt2 initial_model(double dropout = 0) const {
    const nlohmann::json& size = json["model"];
    Gpt2 gpt(Gpt2Config{.vocab_size = size["vocab_size"],
                        .n_positions = size["n_positions"],
                        .n_embd = size["n_embd"],
                        .n_layer = size["n_layer"],
                        .n_head = size["n_head"],
                        .resid_pdrop = dropout,
                        .embd_pdrop = dropout,
                        .attn_pdrop = dropout});
    load_state_dict(*from_module(gpt), group("initial"));
    return gpt;
  }

  nlohmann::json json = nlohmann::json::parse(read_bytes(source_path("tests/reference/training.json")));
  TensorDict tensors = load_safetensors(source_path("tests/reference/training.safetensors")).tensors;
};

TEST(Gpt2, LoadsHuggingFacesWeightsAndGivesItsLogitsUnderPadding) {
  const Reference reference;
  const TensorDict probe = reference.group("probe");
  const at::Tensor real = probe["attention_mask"].unsqueeze(2);
  EXPECT_TRUE(are_close(reference.initial_model()->forward(probe).predictions * real, probe["logits"] * real, 1e-5));
}

TEST(Gpt2, ShiftsLabelsOrTakesThemShifted) {
  Gpt2 gpt = Reference().initial_model();
  const at::Tensor ids = at::arange(8).view({2, 4});
  const ModelOutput whole = gpt->forward({{"input_ids", ids}, {"labels", ids}});
  const ModelOutput shifted = gpt->forward({{"input_ids", ids.slice(1, 0, 3)}, {"shift_labels", ids.slice(1, 1)}});
  EXPECT_TRUE(are_close(whole.loss, shifted.loss, 1e-6));
  EXPECT_EQ(whole.num_items.value_or(0), 6);
}

TEST(Gpt2, NamesBadSizes) {
  EXPECT_TRUE(
      fails<ArgumentError>([] { const Gpt2 gpt(Gpt2Config{.n_embd = 10, .n_head = 4}); }, {"10", "multiple", "4"}));
  EXPECT_TRUE(
      fails<DataError>([] { Reference().initial_model()->forward({{"input_ids", at::ones({1, 9}, at::kLong)}}); },
                       {"from 1 to 8", "int64[1, 9]"}));
}

/// Also prints the largest difference, for docs/measurements.md.
void expect_agreement(const char* what, const at::Tensor& actual, const at::Tensor& expected, double tolerance) {
  ASSERT_TRUE(are_close(actual, expected, tolerance)) << what;
  std::cout << what << " differ by " << (actual - expected).abs().max().item<double>() << '\n';
}

void expect_the_same_weights(const TensorDict& actual, const TensorDict& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  const auto joined = [&](const TensorDict& weights) {
    std::vector<at::Tensor> flat;
    for (const std::string& name : expected.names()) {
      flat.push_back(weights[name].flatten());
    }
    return at::cat(flat);
  };
  expect_agreement("weights", joined(actual), joined(expected), 1e-5);
}

/// Trains as the reference did, compares the curves, and returns the weights.
TensorDict expect_the_same_curves(const Reference& reference, const char* name, at::ScalarType dtype) {
  const auto model = from_module(reference.initial_model());
  model->to({.dtype = dtype});
  Trainer trainer({.model = model,
                   .args = quiet_args(JsonObject::from_json(reference.json["arguments"])),
                   .train_dataset = tensor_dataset(reference.group("data"))});
  EXPECT_EQ(trainer.train().global_step, 50);
  const auto curve = [&](const char* key) { return reference.json[name][key].get<std::vector<double>>(); };
  for (const auto& [key, tolerance] : {std::pair("loss", 1e-5), {"grad_norm", 1e-5}, {"learning_rate", 1e-15}}) {
    expect_agreement(key, at::tensor(logged(trainer, key)), at::tensor(curve(key)), tolerance);
  }
  std::vector<double> epochs = logged(trainer, "epoch");
  epochs.pop_back();
  EXPECT_TRUE(are_close(epochs, curve("epoch")));
  const auto clipped = std::ranges::count_if(curve("grad_norm"), [](double norm) { return norm > 1.5; });
  EXPECT_TRUE(clipped >= 5 && clipped <= 45) << "the reference should both clip and not clip, but clips " << clipped;
  return state_dict(*model);
}

TEST(HuggingFaceAgreement, FiftyUpdatesInFloat64) {
  const Reference reference;
  expect_the_same_weights(expect_the_same_curves(reference, "float64", at::kDouble), reference.group("float64"));
}

TEST(HuggingFaceAgreement, FiftyUpdatesInFloat32) {
  const Reference reference;
  const TensorDict actual = expect_the_same_curves(reference, "float32", at::kFloat);
  const TensorDict expected = reference.group("float32");
  for (const TensorDict& weights : {actual, expected}) {
    for (const auto& [name, tensor] : weights) {
      if (name.ends_with("c_attn.bias")) {
        tensor.chunk(3)[1].zero_();  // The keys' bias has only rounding noise for a gradient, which Adam amplifies.
      }
    }
  }
  expect_the_same_weights(actual, expected);
}

}  // namespace
}  // namespace stoker::test
