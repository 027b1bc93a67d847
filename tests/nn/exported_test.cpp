// What an exported model computes, and what it refuses.

#include "fuzz/readers.h"
#include "kernels/substitution.h"
#include "nn/exported/size_expression.h"
#include "nn/exported_files.h"
#include "nn/plain_form.h"
#include "support/tensor_memory.h"

namespace stoker::test {
namespace {

using nlohmann::json;

constexpr const char* kGraph = "models/model.json";

/// Returns the C++ twin of make.py's `classifier`, with the weights of that archive.
std::shared_ptr<Model> twin_of_classifier(const std::string& name) {
  namespace nn = torch::nn;
  const nn::Sequential net(nn::Linear(4, 8), nn::BatchNorm1d(8), nn::ReLU(), nn::Dropout(0.25), nn::Linear(8, 3));
  std::shared_ptr<Model> model = from_module(net, [](auto& self, const Batch& batch) {
    const at::Tensor logits = self->forward(batch["inputs"]);
    return ModelOutput{.loss = cross_entropy(logits, batch["labels"]).loss, .predictions = logits};
  });
  load_weights(*model, exported_file(name));
  return model;
}

TensorDict one_pass(Model& model, const Batch& batch) {
  set_seed(1);
  const ModelOutput output = model.forward(batch);
  output.loss.backward();
  TensorDict results = copy_state_dict(model);
  results.set("predictions", output.predictions);
  for (const auto& [name, parameter] : model.named_parameters()) {
    results.set("gradient." + name, parameter.requires_grad() ? parameter.grad().clone() : at::zeros({}));
  }
  return results;
}

Batch odd_batch(int64_t width, double value = 1) {
  return {{"Values", at::full({4, width}, value)}, {"hidden", at::arange(width).eq(0).expand({4, width})}};
}

TEST(Exported, APlainArchiveComputesWhatItsTwinDoesInBothModes) {
  for (const char* name : {"classifier-2.11.pt2", "classifier-2.16.pt2", "decomposed.pt2"}) {
    SCOPED_TRACE(name);
    const std::shared_ptr<Model> model = supervised(from_exported(exported_file(name)), "cross_entropy");
    const std::shared_ptr<Model> twin = twin_of_classifier(name);
    EXPECT_EQ(state_dict(*model).names(), state_dict(*twin).names());
    for (const bool is_training : {true, false, true}) {
      model->set_training(is_training);
      twin->set_training(is_training);
      EXPECT_TRUE(are_close(one_pass(*model, small_data(10)), one_pass(*twin, small_data(10)), 1e-6));
    }
  }
}

TEST(Exported, ASubmoduleInEvaluationModeKeepsItsStatistics) {
  const std::shared_ptr<Model> model = supervised(from_exported(exported_file("classifier-2.16.pt2")), "cross_entropy");
  const std::shared_ptr<Model> twin = twin_of_classifier("classifier-2.16.pt2");
  unwrap_model(*model).named_modules()["1"]->eval();
  unwrap_model(*twin).named_modules()["1"]->eval();
  EXPECT_TRUE(are_close(one_pass(*model, small_data(10)), one_pass(*twin, small_data(10)), 1e-6));
  EXPECT_EQ(model->named_buffers()["1.num_batches_tracked"].item<int64_t>(), 0);
}

TEST(Exported, FusesOnlyWhatNoOtherOperatorReadsAndComputesTheSame) {
  if (!has_cpu_kernels()) {
    GTEST_SKIP() << "this processor has no kernels";
  }
  set_seed(0);
  const Batch batch = {{"inputs", at::randn({48, 16, 8, 8})}, {"labels", at::randint(3, {48}, at::kLong)}};
  const auto run = [&](bool fuses) {
    const std::shared_ptr<Model> model = supervised(from_exported(exported_file("fusable.pt2")), "cross_entropy");
    const fused::SubstitutionScope scope(fuses);
    TensorDict results = one_pass(*model, batch);
    const std::multiset<std::string> nodes = node_names(model->forward(batch).predictions);
    EXPECT_EQ(nodes.count("ReluBackward0"), fuses ? 1 : 3);
    EXPECT_EQ(nodes.count("AddBackward0"), fuses ? 1 : 3);
    EXPECT_EQ(nodes.count("stoker::FusedOperationBackward"), fuses ? 8 : 0);  // The head is one of these.
    model->set_training(false);
    const c10::NoGradGuard no_grad;
    results.set("evaluated", model->forward(batch).predictions);
    return results;
  };
  EXPECT_TRUE(are_close(run(true), run(false), 1e-4));
}

TEST(Exported, GivesPyTorchsLogitsAndGradientsAtOtherShapes) {
  for (const std::string name : {"gpt-2.11", "gpt-2.16"}) {
    const std::shared_ptr<Model> model = from_exported(exported_file(name + ".pt2"));
    const TensorDict expected = load_arrays(exported_file(name + ".safetensors"));
    model->set_training(false);
    const TensorDict actual = one_pass(*model, expected);
    EXPECT_TRUE(are_close(actual["predictions"], expected["logits"], 1e-5));
    for (const auto& [key, gradient] : expected) {
      EXPECT_TRUE(!key.starts_with("gradient.") || are_close(actual[key], gradient, 1e-5)) << key;
    }
    const Batch one_token{{"ids", expected["ids"].slice(0, 0, 1).slice(1, 0, 1)}};
    EXPECT_TRUE(are_close(model->forward(one_token).predictions[0][0], expected["logits"][0][0], 1e-5));
  }
}

TEST(Exported, KeepsPythonsNamesTiesAndFrozenFlags) {
  const std::shared_ptr<Model> model = from_exported(exported_file("gpt-2.16.pt2"));
  const TensorDict parameters = model->named_parameters();
  EXPECT_TRUE(parameters["head.weight"].is_same(parameters["tokens.weight"]));
  EXPECT_FALSE(parameters["shift"].requires_grad());
  EXPECT_THAT(model->named_buffers().names(), IsEmpty());
  EXPECT_THAT(model->no_decay_parameters(),
              ElementsAre("blocks.0.before.bias", "blocks.0.before.weight", "blocks.0.qkv.bias", "blocks.1.before.bias",
                          "blocks.1.before.weight", "blocks.1.qkv.bias", "gain", "shift"));
  EXPECT_TRUE(mentions(summarize(*model), {"blocks.1.before  LayerNorm", "blocks.0.qkv     Linear", "Embedding"}));
  const std::vector<ExportedInput> inputs = exported_inputs(*model);
  ASSERT_EQ(inputs.size(), 2);
  EXPECT_EQ(inputs[1].name, "labels");
  EXPECT_EQ(inputs[1].dtype, at::kLong);
  EXPECT_THAT(inputs[1].shape, ElementsAre(-1, -1));
}

TEST(Exported, RunsConditionsAndSizeArithmeticAndLeavesOutStochasticDepth) {
  const std::shared_ptr<Model> model = from_exported(exported_file("oddities.pt2"));
  model->set_training(false);
  for (const double sign : {1, -1}) {
    const ModelOutput output = model->forward(odd_batch(9, sign));
    EXPECT_TRUE(are_close(output.predictions, (at::arange(9).ne(0).div(8) + sign).mul(3).expand({4, 9}), 1e-6));
    EXPECT_THAT(output.extras.names(), ElementsAre("hidden"));
  }
  EXPECT_EQ(model->named_buffers()["total"].item<float>(), 0) << "evaluation changes no buffer";
  model->set_training(true);
  set_seed(0);
  EXPECT_TRUE(model->forward(odd_batch(3)).predictions.eq(0).all(1).any().item<bool>());
  EXPECT_FLOAT_EQ(model->named_buffers()["total"].item<float>(), 4);
}

TEST(Exported, FollowsTheModelToAnotherDtype) {
  for (const at::ScalarType dtype : {at::kDouble, at::kBFloat16}) {
    for (const auto& [name, batch] : {std::pair("gpt-2.16.pt2", gpt_data(3)), {"oddities.pt2", odd_batch(3)}}) {
      const std::shared_ptr<Model> model = from_exported(exported_file(name));
      model->set_training(false);
      const at::Tensor expected = model->forward(batch).predictions;
      model->to({.dtype = dtype});
      const at::Tensor actual = model->forward(batch).predictions;
      EXPECT_EQ(actual.scalar_type(), dtype);
      EXPECT_TRUE(are_close(actual.to(at::kFloat), expected, dtype == at::kDouble ? 1e-5 : 0.2));
    }
  }
}

TEST(Exported, HoldsNoMoreMemoryThanItsTwin) {
  const auto held_after_forward = [](Model& model) {
    const Batch batch = small_data(100);
    const TensorMemory memory;
    const ModelOutput output = model.forward(batch);
    return memory.held();
  };
  EXPECT_LE(held_after_forward(*supervised(from_exported(exported_file("classifier-2.16.pt2")), "cross_entropy")),
            held_after_forward(*twin_of_classifier("classifier-2.16.pt2")));
}

TEST(Exported, LoadsAndEvaluatesUnderInferenceModeAndThenTrains) {
  std::shared_ptr<Model> model;
  {
    const c10::InferenceMode inference;
    model = from_exported(exported_file("gpt-2.16.pt2"));
    model->forward(gpt_data(2));
  }
  EXPECT_TRUE(one_pass(*model, gpt_data(2))["gradient.gain"].any().item<bool>());
}

TEST(Exported, ExplainsAnInputThatItWasNotExportedFor) {
  const auto refuses = [](const char* name, const Batch& batch, std::initializer_list<std::string_view> parts) {
    const std::shared_ptr<Model> model = from_exported(exported_file(name));
    model->set_training(false);
    return fails<ModelError>([&] { return model->forward(batch); }, parts);
  };
  EXPECT_TRUE(refuses("fixed.pt2", small_data(8),
                      {"float32[8, 4]", "the shape [6, 4]", R"({"input": {0: torch.export.Dim.DYNAMIC}})"}));
  EXPECT_TRUE(refuses("classifier-2.11.pt2", {{"inputs", at::ones({6})}}, {"exported for the shape [*, 4]"}));
  EXPECT_TRUE(refuses("classifier-2.11.pt2", small_data(101), {"dimension 0 to be at most 100"}));
  EXPECT_TRUE(refuses("decomposed.pt2", small_data(7), {"a multiple of 2"}));
  EXPECT_TRUE(refuses("oddities.pt2", odd_batch(4), {"holds only where (Values.shape[1] % 3) == 0"}));
  EXPECT_TRUE(refuses("oddities.pt2", {{"Values", at::ones({2, 3})}, {"hidden", at::ones({3, 3})}},
                      {"'hidden'", "dimension 0 to be 2"}));
  EXPECT_TRUE(refuses("gpt-2.16.pt2", {{"ids", at::ones({2, 3})}}, {"'ids' is float32[2, 3]", "int64"}));
  EXPECT_TRUE(refuses("gpt-2.16.pt2", {{"tokens", at::ones({2, 3})}}, {"takes 'ids'", "tokens: float32[2, 3]"}));
  EXPECT_TRUE(refuses("gpt-2.16.pt2", {{"ids", gpt_data(2)["ids"]}, {"labels", gpt_data(3)["ids"]}},
                      {"holds only where", "labels.shape[0]"}));
}

TEST(Exported, TakesASqueezedPredictionOfOneRow) {
  const TempFolder folder;
  const std::string path = edited_archive(folder, "classifier-2.16.pt2", kGraph, [](json& program) {
    json& last = program["graph_module"]["graph"]["nodes"].back();
    last["target"] = "torch.ops.aten.sum.default";
    last["inputs"] = json::array({{{"name", "self"}, {"arg", last["inputs"][0]["arg"]}}});
  });
  const std::shared_ptr<Model> model = supervised(from_exported(path), "l1");
  model->set_training(false);
  const ModelOutput output = model->forward({{"inputs", at::ones({1, 4})}, {"labels", at::full({1}, -1.0)}});
  EXPECT_TRUE(are_close(output.loss, output.predictions + 1, 1e-6));
}

TEST(Exported, NamesTheModuleInWhichAnOperatorFails) {
  TrainerConfig config = exported_gpt_config();
  config.train_dataset =
      tensor_dataset({{"ids", at::full({4, 3}, 11, at::kLong)}, {"labels", at::zeros({4, 3}, at::kInt)}});
  EXPECT_TRUE(
      fails<ModelError>([&] { return Trainer(config).train(); }, {"aten.embedding.default in 'tokens' (Embedding)"}));
}

TEST(Exported, EvaluatesGuardsAsPythonDoes) {
  const auto value_of = [](const char* text) {
    const auto expression = exported::SizeExpression::parse(text);
    return expression ? expression->evaluate({{"x.shape[1]", 7}, {"xs_1.shape[0]", 2}, {"s3", 5}}) : std::nullopt;
  };
  EXPECT_EQ(value_of("((-3) - L['x'].size()[1]) // 4 + (-1)*L['kw']['x'].size()[1] % 4"), -2);
  EXPECT_EQ(value_of("torch.sym_min(L['xs'][1].size()[0], 3, 9) ** 3 == 8 and not 1 > 2 or 0"), 1);
  EXPECT_EQ(value_of("math.ceil(L['x'].size()[1] / 2.0) <= 3"), 0);
  EXPECT_EQ(value_of("Add(Mul(Integer(2), Symbol('s3', positive=True)), Integer(-1))"), 9);
  EXPECT_EQ(value_of("L['x'].stride()[1] == 1"), std::nullopt);
  EXPECT_EQ(value_of((std::string(100'000, '(') + "1").c_str()), std::nullopt);
}

TEST(Exported, RefusesWhatCannotRunByOperatorAndModule) {
  EXPECT_TRUE(fails<ModelError>([] { return from_exported(exported_file("refused.pt2")); },
                                {"refused.pt2", "mine.twice.default in '0' (Twice): it is a custom operator",
                                 "(2 calls)", "higher_order.map_impl in '1' (Mapped)"}));
  const TempFolder folder;
  const auto with_first_linear = [&](const std::function<void(json&)>& edit) {
    return from_exported(edited_archive(folder, "fixed.pt2", kGraph,
                                        [&](json& program) { edit(program["graph_module"]["graph"]["nodes"][0]); }));
  };
  const auto calling = [&](const char* target) {
    return [=] { return with_first_linear([&](json& node) { node["target"] = target; }); };
  };
  EXPECT_TRUE(fails<ModelError>(calling("torch.ops.aten.from_file.default"), {"may not use it"}));
  EXPECT_TRUE(
      fails<ModelError>(calling("torch.ops.aten.newer.default"), {"aten.newer.default in '0' (Linear)", "lacks it"}));
  EXPECT_TRUE(
      fails<ModelError>([&] { return with_first_linear([](json& node) { node["inputs"][2]["name"] = "newer"; }); },
                        {"no argument 'newer'"}));
}

TEST(Exported, SaysWhatAnotherFileIs) {
  const TempFolder folder;
  const auto refuses = [](const std::string& path, std::initializer_list<std::string_view> parts) {
    return fails<IoError>([&] { return from_exported(path); }, parts);
  };
  EXPECT_TRUE(refuses(folder / "absent.pt2", {"absent.pt2", "No such file"}));
  EXPECT_TRUE(refuses(exported_file("gpt-2.16.safetensors"), {"not a zip archive"}));
  EXPECT_TRUE(refuses(exported_file("arrays.npz"), {"torch.export.save did not write it"}));
  EXPECT_TRUE(refuses(source_path("tests/fixtures/torch/state_dict.pt"), {"weights but no graph"}));
  EXPECT_TRUE(refuses(
      edited_archive(folder, "fixed.pt2", kGraph, [](json& program) { program["schema_version"]["major"] = 9; }),
      {"version 9"}));
  EXPECT_TRUE(refuses(edited_archive(folder, "fixed.pt2", "data/weights/model_weights_config.json",
                                     [](json& weights) { weights["config"]["0.bias"]["use_pickle"] = true; }),
                      {"'0.bias' is not a plain tensor"}));
  std::string bytes = read_bytes(exported_file("fixed.pt2"));
  EXPECT_TRUE(refuses(folder.write("cut.pt2", bytes.substr(0, bytes.size() / 2)), {"cut short"}));
  bytes[bytes.find("0.25")] = '1';
  EXPECT_TRUE(refuses(folder.write("flipped.pt2", bytes), {"model.json", "checksum"}));
  EXPECT_TRUE(
      fails<ArgumentError>([] { return supervised(twin_of_classifier("fixed.pt2"), "mse"); }, {"from_exported"}));
}

TEST(Exported, SurvivesAnyDamageToItsBytesOrItsJson) {
  Rng rng(0);
  const auto below = [&](size_t count) { return static_cast<size_t>(rng.below(static_cast<int64_t>(count))); };
  const std::string whole = read_bytes(exported_file("oddities.pt2"));
  ASSERT_EQ(read_as_every_format(whole), 1);
  int refused = 0;
  for (int round = 0; round < 200; ++round) {
    std::string bytes = whole;
    bytes[round % 2 == 0 ? below(bytes.size()) : bytes.size() - 1 - below(1000)] = static_cast<char>(below(256));
    refused += read_as_every_format(bytes) == 0 ? 1 : 0;
  }
  EXPECT_GT(refused, 100);

  refused = 0;
  for (const char* name : {"oddities.pt2", "decomposed.pt2", "gpt-2.11.pt2"}) {
    const json program =
        json::parse(TorchArchiveReader(exported_file(name), Checksums::Verify).read(kGraph, UINT64_MAX));
    const json leaves = program.flatten();
    for (int round = 0; round < 200; ++round) {
      const auto pick = [&] {
        return json::json_pointer(std::next(leaves.begin(), static_cast<ptrdiff_t>(below(leaves.size()))).key());
      };
      json changed = program;
      const json::json_pointer target = pick();
      const json::json_pointer source = pick();
      round % 2 == 0 ? changed[target] = program[source]
                     : changed[target.parent_pointer()] = program[source.parent_pointer()];
      refused += prepares_as_exported_graph(changed.dump()) ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace stoker::test
