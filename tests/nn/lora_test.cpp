#include <ATen/autocast_mode.h>

#include "nn/role_net.h"

namespace stoker::test {
namespace {

std::vector<std::string> lora_layers(std::vector<std::string> targets, std::vector<std::string> exclude = {}) {
  return add_lora(*role_net(), {.targets = std::move(targets), .exclude = std::move(exclude)});
}

TEST(AdapterPatterns, GoByNameRoleAndGroup) {
  EXPECT_THAT(lora_layers({}), ElementsAre("query", "mix", "cross", "widen", "narrow"));
  EXPECT_THAT(lora_layers({"head", "Self-Attention"}), ElementsAre("query", "mix", "head"));
  EXPECT_THAT(lora_layers({"decoder:feed_forward"}), ElementsAre("widen", "narrow"));
  EXPECT_THAT(lora_layers({"*r*"}, {"cross_attention"}), ElementsAre("query", "narrow"));
  EXPECT_THAT(add_bottleneck(*role_net()), ElementsAre("mix", "cross", "narrow"));
  EXPECT_THAT(add_bottleneck(*role_net(), {.targets = {"feed_forward", "query"}}), ElementsAre("query", "narrow"));

  torch::nn::Sequential list;
  for (int i = 0; i < 12; ++i) {
    list->push_back(Linear(2, 2));
  }
  torch::nn::Module root;
  root.register_module("layer", list);
  EXPECT_THAT(add_lora(root, {.targets = {"layer.1"}}), ElementsAre("layer.1"));
  EXPECT_EQ(add_lora(root).size(), 12);

  EXPECT_TRUE(fails<ArgumentError>([] { lora_layers({"mix", "querry"}); }, {"'querry'", "did you mean 'query'"}));
  EXPECT_TRUE(fails<ArgumentError>([] { lora_layers({"encoder:cross_attention"}); }, {"matches no"}));
  EXPECT_TRUE(fails<ArgumentError>([] { lora_layers({""}); }, {"matches no"}));
  EXPECT_TRUE(fails<ArgumentError>([] { lora_layers({"mix"}, {"encoder"}); }, {"leaves none"}));
  EXPECT_TRUE(fails<ArgumentError>([] { add_lora(*role_net(), {.modules_to_save = {"heads"}}); }, {"'head'"}));
  EXPECT_TRUE(fails<ArgumentError>([] { add_lora(*role_net(), {.rank = 0}); }, {"rank", "0"}));
}

TEST(Lora, StartsAsNothingFromItsOwnSeedAndFreezesTheBase) {
  auto net = role_net();
  const at::Tensor before = outputs_of(net);
  set_seed(5);
  const at::Tensor next_number = at::rand({1});
  set_seed(5);
  add_lora(*net, {.targets = {"mix", "head"}, .modules_to_save = {"head"}});
  add_bottleneck(*net, {.targets = {"mix"}});
  EXPECT_TRUE(are_close(at::rand({1}), next_number));
  EXPECT_TRUE(are_close(outputs_of(net), before));
  EXPECT_THAT(trainable_names(*net),
              ElementsAre("mix.lora.down", "mix.lora.up", "mix.bottleneck.down", "mix.bottleneck.up",
                          "mix.bottleneck.down_bias", "mix.bottleneck.up_bias", "head.weight", "head.bias"));

  auto other = role_net(2);
  add_lora(*other);
  EXPECT_TRUE(are_close(weights_of(other)["mix.lora.down"], weights_of(net)["mix.lora.down"]));
  EXPECT_FALSE(are_close(weights_of(other)["mix.lora.down"], weights_of(other)["query.lora.down"]));
  auto reseeded = role_net();
  add_lora(*reseeded, {.seed = 1});
  EXPECT_FALSE(are_close(weights_of(reseeded)["mix.lora.down"], weights_of(net)["mix.lora.down"]));

  nudge_trainable(*net);
  const TensorDict trained = weights_of(net);
  add_lora(*net, {.targets = {"mix"}});
  EXPECT_TRUE(fails<ArgumentError>([&] { add_lora(*net, {.rank = 4}); }, {"'mix'", "rank 4", "rank 8"}));
  EXPECT_TRUE(are_close(weights_of(net), trained));
}

TEST(Lora, CanBeAddedAgainAfterAChangeOfDtype) {
  auto net = role_net();
  add_lora(*net, {.alpha = 5.1});
  for (const at::ScalarType dtype : {at::kDouble, at::kBFloat16}) {
    net->to(dtype);
    EXPECT_EQ(add_lora(*net, {.alpha = 5.1}).size(), 5);
    EXPECT_TRUE(fails<ArgumentError>([&] { add_lora(*net, {.alpha = 6}); }, {"alpha 6"}));
  }
}

TEST(Lora, TrainsUnderAutocast) {
  auto net = role_net();
  compress_svd(*net, {.rank = 3});
  add_lora(*net);
  add_bottleneck(*net);
  nudge_trainable(*net);
  const at::Tensor in_float = outputs_of(net);
  net->eval();
  at::autocast::set_autocast_enabled(at::kCPU, true);
  const at::Tensor outputs = net->forward(small_data(5)["inputs"]);
  at::autocast::set_autocast_enabled(at::kCPU, false);
  at::autocast::clear_cache();
  EXPECT_EQ(outputs.scalar_type(), at::kBFloat16);
  EXPECT_TRUE(are_close(outputs.to(at::kFloat), in_float, 0.02));
  outputs.sum().backward();
  for (const auto& parameter : net->named_parameters()) {
    EXPECT_EQ(parameter->grad().defined(), parameter->requires_grad()) << parameter.key();
  }
}

TEST(Lora, AndABottleneckFollowTheirFormulas) {
  Linear layer(5, 4);
  add_lora(*layer, {.rank = 2, .alpha = 6});
  add_bottleneck(*layer, {.rank = 3});
  nudge_trainable(*layer);
  const TensorDict w = state_dict(*from_module(layer));
  const at::Tensor x = at::randn({5});
  const at::Tensor y = (w["weight"] + 3 * w["lora.up"].mm(w["lora.down"])).mv(x) + w["bias"];
  const at::Tensor inner = at::gelu(w["bottleneck.down"].mv(y) + w["bottleneck.down_bias"]);
  EXPECT_TRUE(are_close(layer(x), y + w["bottleneck.up"].mv(inner) + w["bottleneck.up_bias"], 1e-6));
  EXPECT_FALSE(has_dense_form(*layer));
  EXPECT_TRUE(fails<ModelError>([&] { dense_state_dict(*layer); }, {"bottleneck"}));
}

TEST(Lora, MergesIntoDenseAndCompressedLayers) {
  auto net = role_net();
  compress_svd(*net, {.targets = {"mix", "narrow"}, .rank = 4});
  add_lora(*net, {.rank = 2, .alpha = 7});
  nudge_trainable(*net);
  const at::Tensor adapted = outputs_of(net);
  auto plain = role_net(2);
  load_state_dict(*from_module(plain), dense_state_dict(*net));
  EXPECT_TRUE(are_close(outputs_of(plain), adapted, 1e-6));
  EXPECT_TRUE(are_close(outputs_of(net), adapted));
  merge_lora(*net);
  EXPECT_TRUE(are_close(outputs_of(net), adapted, 1e-6));
  EXPECT_EQ(describe_structure(*net).dump(), R"({"layers":{"narrow":{"svd_rank":6}},"version":1})");
}

TEST(Lora, OnAnEmbeddingChangesItsTiedOutputToo) {
  Embedding table(7, 4, {.tied_output = "lm_head"});
  const auto scores = [&] { return table->project(table(at::arange(7))).detach(); };
  add_lora(*table, {.targets = {"embeddings"}, .rank = 2});
  nudge_trainable(*table);
  const at::Tensor adapted = scores();
  merge_lora(*table);
  EXPECT_TRUE(are_close(scores(), adapted, 1e-4));

  Linear head(4, 7);
  head->weight = table->weight;
  torch::nn::Sequential tied(table, head);
  add_lora(*tied, {.targets = {"embeddings"}});
  EXPECT_FALSE(has_dense_form(*tied));
  EXPECT_TRUE(fails<ModelError>([&] { merge_lora(*tied); }, {"'0'", "tied"}));
}

torch::nn::Sequential adapted_net() {
  auto net = role_net();
  add_lora(*net, {.targets = {"encoder"}, .rank = 2, .alpha = 3, .modules_to_save = {"head"}});
  add_lora(*net, {.targets = {"decoder"}, .rank = 3, .alpha = 4.5});
  add_bottleneck(*net, {.rank = 2});
  nudge_trainable(*net);
  return net;
}

TEST(AdapterFiles, HoldTheAdaptersAndTheHeadAlone) {
  const TempFolder folder;
  const auto net = adapted_net();
  save_adapters(*net, folder.path());
  EXPECT_EQ(load_safetensors(folder / "adapter_model.safetensors").tensors.size(), (5 * 2) + 2);
  auto fresh = role_net();
  EXPECT_THAT(load_adapters(*fresh, folder.path()), ElementsAre("query", "mix", "cross", "widen", "narrow"));
  EXPECT_TRUE(are_close(weights_of(fresh), weights_of(net)));
  EXPECT_EQ(trainable_names(*fresh), trainable_names(*net));

  save_adapters(*net, folder.path(), {.targets = {"query"}});
  EXPECT_THAT(load_adapters(*role_net(), folder.path()), ElementsAre("query"));
}

TEST(AdapterFiles, GroupsAreSavedApartAndLoadedTogether) {
  const TempFolder folder;
  const auto net = adapted_net();
  save_adapters(*net, folder / "a", {.targets = {"encoder"}});
  save_adapters(*net, folder / "b", {.targets = {"decoder"}, .kind = AdapterKind::Lora});
  save_adapters(*net, folder / "c", {.targets = {"decoder"}, .kind = AdapterKind::Bottleneck});
  auto fresh = role_net();
  EXPECT_THAT(load_adapters(*fresh, folder / "c"), ElementsAre("cross", "narrow"));
  EXPECT_THAT(load_adapters(*fresh, folder / "b"), ElementsAre("cross", "widen", "narrow"));
  EXPECT_THAT(load_adapters(*fresh, folder / "a"), ElementsAre("query", "mix"));
  EXPECT_TRUE(are_close(outputs_of(fresh), outputs_of(net)));
  EXPECT_TRUE(fails<ArgumentError>([&] { save_adapters(*net, folder / "d", {.targets = {"input"}}); }, {"'input'"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { save_adapters(*role_net(), folder / "d"); }, {"no adapters"}));
  const SaveAdaptersOptions overlapping{.modules_to_save = std::vector<std::string>{"mix"}};
  EXPECT_TRUE(fails<ArgumentError>([&] { save_adapters(*net, folder / "d", overlapping); }, {"'mix' has LoRA"}));
}

TEST(AdapterFiles, ThatDoNotFitAreRefusedByNameAndChangeNothing) {
  const TempFolder folder;
  auto net = role_net();
  const auto load = [&] { load_adapters(*net, folder.path()); };
  EXPECT_TRUE(fails<IoError>(load, {folder.path(), "adapter_config.json"}));
  save_adapters(*adapted_net(), folder.path(), {.kind = AdapterKind::Lora});
  for (const std::string option : {R"("use_dora": true)", R"("bias": "all")", R"("init_lora_weights": "pissa")",
                                   R"("peft_type": "IA3")", R"("from_the_future": 1)"}) {
    folder.write("adapter_config.json", "{" + option + "}");
    EXPECT_TRUE(fails<IoError>(load, {option.substr(1, option.find(':') - 2), "does not support"}));
  }
  folder.write("adapter_config.json", R"({"alpha_pattern": {"(": 1}})");
  EXPECT_TRUE(fails<IoError>(load, {"'('", "alpha_pattern"}));

  folder.write("adapter_config.json", R"({"from_the_future": null})");
  const auto load_pair = [&](const std::string& layer, const at::Tensor& a, const at::Tensor& b) {
    save_safetensors(
        {{"base_model.model." + layer + ".lora_A.weight", a}, {"base_model.model." + layer + ".lora_B.weight", b}},
        folder / "adapter_model.safetensors");
    load();
  };
  EXPECT_TRUE(fails<ModelError>([&] { load_pair("mixx", at::ones({2, 12}), at::ones({12, 2})); }, {"mixx", "'mix'"}));
  EXPECT_TRUE(fails<ModelError>([&] { load_pair("mix", at::ones({2, 9}), at::ones({12, 2})); }, {"wrong shape"}));
  EXPECT_TRUE(fails<IoError>([&] { load_pair("mix", at::ones({2}), at::ones({12, 2})); }, {"pair of matrices"}));
  EXPECT_TRUE(are_close(weights_of(net), weights_of(role_net())));
  EXPECT_EQ(trainable_names(*net), trainable_names(*role_net()));
}

TEST(AdapterRank, IsLimitedByTheLayerOrElseTo1024) {
  auto net = role_net();
  const auto saved = JsonObject::parse(R"({"version": 1, "layers": {"mix": {
      "lora": {"rank": 1025, "alpha": 1, "dropout": 0, "modules_to_save": []}}}})");
  EXPECT_TRUE(fails<ModelError>([&] { apply_structure(*net, saved); }, {"'mix'", "rank 1025", "limit is 1024"}));
  EXPECT_TRUE(describe_structure(*net).empty());
  EXPECT_THAT(add_lora(*net, {.targets = {"mix"}, .rank = 1024}), ElementsAre("mix"));

  torch::nn::Sequential wide({{"layer", Linear(1100, 1200)}});
  EXPECT_TRUE(fails<ArgumentError>([&] { add_bottleneck(*wide, {.rank = 1101}); }, {"limit is 1100"}));
  EXPECT_THAT(add_lora(*wide, {.rank = 1100}), ElementsAre("layer"));
}

}  // namespace
}  // namespace stoker::test
