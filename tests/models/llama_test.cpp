#include <filesystem>

#include <stoker/models/auto_model.h>
#include <stoker/nn/recompute.h>
#include <stoker/nn/structure.h>

#include "models/tiny_llama.h"

namespace stoker::test {
namespace {

using models::Llama;

TensorDict gradients_one_by_one(const Llama& model) {
  std::vector<Batch> batches;
  for (const Sample& sample : labelled_sequences()) {
    batches.push_back(padded({sample}));
  }
  return summed_gradients(model, batches);
}

at::Tensor llama_logits(Llama model) {
  return model->forward(padded(labelled_sequences())).predictions.detach();
}

TEST(Llama, PaddingPackingAndSharedPrefixesChangeNoGradient) {
  Llama model = tiny_llama();
  const TensorDict expected = gradients_one_by_one(model);
  for (const bool without_logits : {false, true}) {
    model->set_evaluates_without_logits(without_logits);
    for (const Batch& batch :
         {padded(labelled_sequences()), padded(labelled_sequences(), PaddingSide::Left), packed_sequences()}) {
      EXPECT_TRUE(are_close(summed_gradients(model, {batch}), expected, 2e-4)) << describe(batch);
      const GradientCheckpointingScope recomputing;
      EXPECT_TRUE(are_close(summed_gradients(model, {batch}), expected, 2e-4));
      EXPECT_TRUE(recomputing.was_used());
    }
  }
}

TEST(Llama, ABatchWithoutLabelsToCountHasNoLoss) {
  Llama model = tiny_llama();
  model->set_evaluates_without_logits(true);
  const Batch batch = padded(labelled_sequences());
  batch["labels"].fill_(kIgnoreIndex);
  EXPECT_EQ(summed_gradients(model, {batch})["loss"].item<double>(), 0);
}

TEST(Llama, TheCacheGivesTheTokensOfAWholePass) {
  Llama model = tiny_llama();
  const std::vector<Sample> prompts = labelled_sequences();
  const Generated beams = generate(*model, padded(prompts), {.max_new_tokens = 6, .num_beams = 3, .length_penalty = 0});
  for (int64_t row = 0; row < std::ssize(prompts); ++row) {
    const at::Tensor whole = at::cat({prompts[static_cast<size_t>(row)]["input_ids"], beams.tokens[row]});
    const at::Tensor scores =
        model->forward({{"input_ids", whole.unsqueeze(0)}}).predictions[0].log_softmax(1).slice(0, -7, -1);
    EXPECT_NEAR(scores.gather(1, beams.tokens[row].unsqueeze(1)).sum().item<double>(), beams.scores[row].item<double>(),
                1e-3);
  }
}

TEST(Llama, AnyOfSeveralEndTokensStopsARowAndIsSaved) {
  Llama model = tiny_llama();
  const Batch prompt = padded({labelled_sequences().front()});
  const at::Tensor free = generate(*model, prompt, {.max_new_tokens = 6, .no_repeat_ngram_size = 1}).tokens[0];
  model->set_generation_defaults(
      {.eos_token_id = 2, .no_repeat_ngram_size = 1, .other_eos_token_ids = {5, free[2].item<int64_t>()}});
  const TempFolder folder;
  model->save_pretrained(folder.path());
  Llama loaded = Llama::from_pretrained(folder.path());
  EXPECT_TRUE(generate(*loaded, prompt, {.max_new_tokens = 6}).tokens[0].equal(free.slice(0, 0, 3)));
  EXPECT_EQ(generate(*loaded, prompt, {.max_new_tokens = 6, .eos_token_id = -1}).tokens.size(1), 6);
}

TEST(Llama, KeepsItsStoredDtypeAndComputesAsInFloat32) {
  for (const bool is_tied : {false, true}) {
    models::LlamaConfig config = tiny_llama_config();
    config.tie_word_embeddings = is_tied;
    const TempFolder folder;
    tiny_llama(config)->save_pretrained(folder.path(), {.dtype = at::kBFloat16});
    const Llama narrow = Llama::from_pretrained(folder.path());
    const Llama wide = Llama::from_pretrained(folder.path(), {.dtype = at::kFloat});
    EXPECT_EQ(narrow->named_parameters()["model.layers.0.mlp.up_proj.weight"].scalar_type(), at::kBFloat16);
    EXPECT_TRUE(are_close(llama_logits(narrow), llama_logits(wide), 1e-5));
    narrow.ptr()->save_pretrained(folder / "again");
    EXPECT_TRUE(read_bytes(folder / "again/model.safetensors") == read_bytes(folder / "model.safetensors"));

    narrow.ptr()->set_evaluates_without_logits(true);
    EXPECT_TRUE(
        are_close(gradients_one_by_one(with_busy_lora(narrow)), gradients_one_by_one(with_busy_lora(wide)), 2e-4));
    narrow.ptr()->set_evaluates_without_logits(false);
    narrow.ptr()->save_pretrained(folder / "merged");
    EXPECT_TRUE(are_close(llama_logits(Llama::from_pretrained(folder / "merged")), llama_logits(narrow), 1e-4));
  }
}

TEST(Llama, EightBitWeightsTrainAdaptersAndComeBackFromEveryForm) {
  const TempFolder folder;
  tiny_llama()->save_pretrained(folder.path());
  Llama model = Llama::from_pretrained(folder.path(), {.load_in_8bit = true});
  EXPECT_EQ(model->named_parameters()["model.layers.1.self_attn.q_proj.weight"].scalar_type(), at::kChar);
  EXPECT_TRUE(are_close(llama_logits(model), llama_logits(tiny_llama()), 0.1));
  model->save_pretrained(folder / "dense");
  const Llama dense = with_busy_lora(Llama::from_pretrained(folder / "dense"));
  EXPECT_TRUE(are_close(gradients_one_by_one(with_busy_lora(model)), gradients_one_by_one(dense), 2e-4));
  model->save_pretrained(folder / "compact", {.compact = true});
  EXPECT_TRUE(llama_logits(Llama::from_pretrained(folder / "compact")).equal(llama_logits(model)));
  merge_lora(*model);
  EXPECT_TRUE(are_close(llama_logits(model), llama_logits(dense), 1e-4));
}

TEST(Llama, NothingTrainedOnANarrowBaseIsRoundedAway) {
  const TempFolder folder;
  tiny_llama()->save_pretrained(folder / "base", {.dtype = at::kBFloat16});
  const auto survives = [&](const models::Llama& model, bool compact) {
    model.ptr()->save_pretrained(folder / "tuned", {.compact = compact});
    return are_close(logits_of(models::Llama::from_pretrained(folder / "tuned")), logits_of(model), 1e-5);
  };
  auto model = models::Llama::from_pretrained(folder / "base");
  model->named_parameters()["model.norm.weight"].detach().mul_(1.001);
  EXPECT_TRUE(survives(model, /*compact=*/false));

  for (const char* target : {"q_proj", "embed_tokens"}) {
    model = models::Llama::from_pretrained(folder / "base");
    add_lora(*model, {.targets = {target}, .rank = 2});
    for (const at::Tensor& parameter : model->parameters()) {
      parameter.detach().add_(parameter.requires_grad() ? 1e-2 : 0);
    }
    const at::Tensor before = logits_of(model);
    merge_lora(*model);
    EXPECT_TRUE(are_close(logits_of(model), before, 1e-5)) << target;
    EXPECT_TRUE(survives(model, /*compact=*/true)) << target;
  }
}

TEST(Llama, FloatsAreNotLoadedIntoEightBitWeights) {
  const TempFolder folder;
  tiny_llama()->save_pretrained(folder.path());
  const auto model = from_module(models::Llama::from_pretrained(folder.path(), {.load_in_8bit = true}));
  EXPECT_TRUE(
      fails<ModelError>([&] { load_state_dict(*model, state_dict(*from_module(tiny_llama())), {.strict = false}); },
                        {"quantised in the model", "q_proj"}));
}

TEST(Llama, SavesInShardsAndLeavesNoOlderWeightsBehind) {
  const TempFolder folder;
  const Llama model = tiny_llama();
  model->save_pretrained(folder.path());
  model->save_pretrained(folder.path(), {.max_shard_size = 40'000});
  EXPECT_FALSE(std::filesystem::exists(folder / "model.safetensors"));
  EXPECT_TRUE(std::filesystem::exists(folder / "model-00003-of-00003.safetensors"));
  EXPECT_TRUE(llama_logits(Llama::from_pretrained(folder.path())).equal(llama_logits(model)));
  model->save_pretrained(folder.path());
  EXPECT_FALSE(std::filesystem::exists(folder / "model.safetensors.index.json"));
  EXPECT_FALSE(std::filesystem::exists(folder / "model-00003-of-00003.safetensors"));
}

TEST(Llama, AShardedSaveThatFailsLeavesTheEarlierOneWhole) {
  const TempFolder folder;
  const Llama model = tiny_llama();
  const at::Tensor earlier = llama_logits(model);
  model->save_pretrained(folder.path(), {.max_shard_size = 40'000});
  std::ranges::for_each(model->parameters(), [](const at::Tensor& each) { each.detach().add_(1); });
  std::filesystem::create_directories(folder / "model-00003-of-00003.safetensors.stoker-partial/in the way");
  EXPECT_THROW(model->save_pretrained(folder.path(), {.max_shard_size = 40'000}), IoError);
  EXPECT_TRUE(llama_logits(Llama::from_pretrained(folder.path())).equal(earlier));
}

TEST(Llama, CountsItsParametersAndResizesANarrowEmbedding) {
  const TempFolder folder;
  tiny_llama()->save_pretrained(folder.path(), {.dtype = at::kHalf});
  Llama model = Llama::from_pretrained(folder.path());
  const at::Tensor before = llama_logits(model);
  model->resize_token_embeddings(101);
  EXPECT_TRUE(are_close(llama_logits(model).slice(2, 0, 98), before, 1e-5));
  int64_t count = 0;
  std::ranges::for_each(model->parameters(), [&](const at::Tensor& each) { count += each.numel(); });
  EXPECT_EQ(model->config().num_parameters(), count);
}

TEST(Llama, RefusesByNameWhatItLacks) {
  const auto refuses = [](const nlohmann::json& changes, std::string_view cause) {
    const TempFolder folder;
    tiny_llama()->save_pretrained(folder.path());
    change_config(folder, changes);
    return fails<ModelError>([&] { models::AutoModelForCausalLM::from_pretrained(folder.path()); }, {cause});
  };
  EXPECT_TRUE(refuses({{"rope_scaling", {{"rope_type", "longrope"}}}}, "longrope"));
  EXPECT_TRUE(refuses({{"rope_scaling", {{"type", "linear"}}}}, "needs 'factor'"));
  EXPECT_TRUE(refuses({{"partial_rotary_factor", 0.5}}, "partial_rotary_factor"));
  EXPECT_TRUE(refuses({{"num_key_value_heads", 3}}, "multiple of num_key_value_heads"));
  EXPECT_TRUE(refuses({{"intermediate_size", 41}}, "wrong shape"));
  EXPECT_TRUE(
      refuses({{"model_type", "mistral"}, {"layer_types", {"full_attention", "sliding_attention"}}}, "layer_types"));
  EXPECT_TRUE(refuses({{"model_type", "gemma"}}, "'gpt2' or 'llama'"));
}

TEST(AutoModel, LoadsATypeThatTheUserRegisters) {
  using Auto = models::AutoModelForCausalLM;
  const TempFolder folder;
  folder.write("config.json", R"({"model_type": "mine"})");
  const auto load = [](const std::string& /*name*/, const models::PretrainedOptions& /*options*/) {
    return tiny_gpt2().ptr();
  };
  Auto::add("mine", load);
  EXPECT_EQ(Auto::from_pretrained(folder.path())->context_length(), 16);
  EXPECT_TRUE(fails<ArgumentError>([&] { Auto::add("llama", load); }, {"already registered"}));
  EXPECT_TRUE(
      fails<ModelError>([&] { models::AutoModel::from_pretrained(folder.path()); }, {"'mine'", "'distilbert'"}));
  tiny_gpt2()->save_pretrained(folder.path());
  EXPECT_TRUE(
      fails<ArgumentError>([&] { Auto::from_pretrained(folder.path(), {.load_in_8bit = true}); }, {"Llama family"}));
}

}  // namespace
}  // namespace stoker::test
