#include <stoker/nn/attention.h>
#include <stoker/nn/hooks.h>

#include "support/testing.h"

namespace stoker::test {
namespace {

struct HookedBlock : torch::nn::Cloneable<HookedBlock> {
  HookedBlock() { HookedBlock::reset(); }
  void reset() override {
    gain = register_parameter("gain", torch::full({1}, 2.0));
    scaled = register_module("scaled", HookPoint());
  }
  at::Tensor forward(const at::Tensor& input) { return scaled(input * gain) + 1; }

  at::Tensor gain;
  HookPoint scaled{nullptr};
};

torch::nn::Sequential hooked_net() {
  torch::nn::Sequential net(std::make_shared<HookedBlock>(), std::make_shared<HookedBlock>());
  return net;
}

double result_of(torch::nn::Sequential& net) {
  return net->forward(torch::ones({1})).item<double>();
}

TEST(Hooks, SeeAndReplaceTheTensorInOrderUntilRemoved) {
  torch::nn::Sequential net = hooked_net();
  EXPECT_THAT(hook_point_names(*net), ElementsAre("0.scaled", "1.scaled"));
  std::vector<double> seen;
  HookHandle negate = add_hook(*net, "0.scaled", [](at::Tensor& tensor) { tensor = -tensor; });
  {
    const HookHandle look =
        add_hook(*net, "0.scaled", [&](const at::Tensor& tensor) { seen.push_back(tensor.item<double>()); });
    EXPECT_EQ(result_of(net), -1);
  }
  net->forward(torch::ones({1})).backward();
  EXPECT_EQ(net->parameters()[0].grad().item<double>(), -2);
  negate.remove();
  EXPECT_EQ(result_of(net), 7);
  EXPECT_THAT(seen, ElementsAre(-2));
}

TEST(Hooks, AHandleMayOutliveItsModuleOrMove) {
  HookHandle kept;
  {
    HookPoint point;
    HookHandle first = point->add_hook([](at::Tensor& tensor) { tensor = tensor * 3; });
    kept = std::move(first);
    EXPECT_TRUE(point->in_use());
    EXPECT_EQ(point(torch::ones({})).item<double>(), 3);
  }
  kept.remove();
}

TEST(Hooks, AHookMayRemoveItselfAndAddAnother) {
  HookPoint point;
  HookHandle handle;
  handle = point->add_hook([&](at::Tensor& tensor) {
    handle = point->add_hook([](at::Tensor& later) { later = later + 10; });
    tensor = tensor + 1;
  });
  EXPECT_EQ(point(torch::zeros({})).item<double>(), 1);
  EXPECT_EQ(point(torch::zeros({})).item<double>(), 10);
  handle.remove();
  EXPECT_FALSE(point->in_use());
  const at::Tensor tensor = torch::zeros({});
  EXPECT_TRUE(point(tensor).is_same(tensor));
}

TEST(Hooks, StayOutOfClonesAndSavedFiles) {
  torch::nn::Sequential net = hooked_net();
  const HookHandle zero = add_hook(*net, "1.scaled", [](at::Tensor& tensor) { tensor = tensor * 0; });
  torch::nn::Sequential copy(std::dynamic_pointer_cast<torch::nn::SequentialImpl>(net->clone()));
  EXPECT_EQ(result_of(copy), 7);
  EXPECT_THAT(from_module(net)->named_parameters().names(), ElementsAre("0.gain", "1.gain"));

  const auto before_hooks = std::make_shared<torch::nn::Module>();
  before_hooks->register_parameter("gain", torch::full({1}, 5.0));
  std::stringstream file;
  torch::save(before_hooks, file);
  auto block = std::make_shared<HookedBlock>();
  torch::load(block, file);
  EXPECT_EQ(block->gain.item<double>(), 5);
}

TEST(Hooks, MistakesAreNamed) {
  torch::nn::Sequential net = hooked_net();
  const Hook drop = [](at::Tensor& tensor) { tensor.reset(); };
  EXPECT_TRUE(fails<ArgumentError>([&] { add_hook(*net, "1.scale", drop).remove(); }, {"'1.scale'", "1.scaled"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { add_hook(*net, "1.scaled", {}).remove(); }, {"empty"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { add_hook(*torch::nn::ReLU(), "x", drop).remove(); }, {"no hook points"}));
  const HookHandle handle = add_hook(*net, "1.scaled", drop);
  EXPECT_TRUE(fails<ModelError>([&] { result_of(net); }, {"undefined"}));
}

TEST(AttentionPoints, AreNumberedInModuleOrderWithinTheirKind) {
  const AttentionPoint first;
  const AttentionPoint second;
  const AttentionPoint cross(AttentionKind::Cross);
  const torch::nn::ModuleList root(first, cross, first, second);
  const std::vector<AttentionPoint> points = attention_points(*root);
  ASSERT_EQ(points.size(), 2);
  EXPECT_EQ(points[1].ptr(), second.ptr());
  EXPECT_EQ(attention_points(*root, AttentionKind::Cross).at(0).ptr(), cross.ptr());
}

TEST(AttentionPoints, LookAtNothingWhileUnused) {
  AttentionPoint point;
  point->forward({});
  const HookHandle handle = point->add_hook([](const Attention& /*attention*/) {});
  EXPECT_TRUE(fails<ModelError>([&] { point->forward({.query = torch::ones({2, 3}), .key = torch::ones({2, 3})}); },
                                {"float32[2, 3]"}));
}

}  // namespace
}  // namespace stoker::test
