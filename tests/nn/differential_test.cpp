// Each random call of a substituted operator runs once on LibTorch and once on Stoker's kernels.

#include <numeric>

#include "kernels/batch_norm.h"
#include "kernels/substitution.h"
#include "nn/plain_form.h"
#include "runtime/scopes.h"
#include "support/tensor_memory.h"

namespace stoker::test {
namespace {

using Shape = std::vector<int64_t>;

/// Draws a call's sizes, options and tensors. The same seed gives the same call.
class CallDraws {
 public:
  explicit CallDraws(uint64_t seed) : rng_(seed) {}

  bool chance(double probability) { return rng_.uniform() < probability; }
  int64_t between(int64_t low, int64_t high) { return low + rng_.below(high - low + 1); }
  /// The size is sometimes tiny, and otherwise seldom a whole number of SIMD vectors.
  int64_t size(int64_t most) { return chance(0.1) ? between(1, 3) : between(most / 3, most); }

  /// Returns a view with any strides: permuted, with gaps, expanded or overlapping.
  at::Tensor values(const Shape& shape, double chance_of_odd_strides = 0.5) {
    Shape order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    const bool is_odd = chance(chance_of_odd_strides);
    if (is_odd && chance(0.5)) {
      rng_.shuffle(order);
    }
    Shape strides(shape.size());
    const int64_t offset = is_odd ? between(0, 3) : 0;
    int64_t next = 1;
    int64_t last = offset;
    for (const int64_t dim : order) {
      const Shape oddities = {0, 1, 2 * next, next + 1, (next + 1) / 2};
      strides[dim] = is_odd && chance(0.3) ? oddities[rng_.below(std::ssize(oddities))] : next;
      next = std::max(next, strides[dim] * shape[dim]);
      last += strides[dim] * (shape[dim] - 1);
    }
    return at::randn({last + 1}, make_generator(rng_)).as_strided(shape, strides, offset);
  }

  /// Returns an input of the call. Its gradient is taken of the view itself, so each element's is compared.
  at::Tensor input(const Shape& shape, double chance_of_odd_strides = 0.5, double chance_of_gradient = 0.8) {
    const at::Tensor view = values(shape, chance_of_odd_strides).detach();
    return inputs.emplace_back(view.set_requires_grad(chance(chance_of_gradient)));
  }

  Shape rows_then(int64_t features) {
    const std::vector<Shape> leading = {{}, {size(90)}, {size(90)}, {size(7), size(15)}, {size(3), size(5), size(9)}};
    Shape shape = leading[rng_.below(std::ssize(leading))];
    shape.push_back(features);
    return shape;
  }

  /// Returns an input that is mostly in one of the two layouts of images.
  at::Tensor images(const Shape& shape) {
    if (chance(0.7)) {
      return input(shape, 0.2);
    }
    const at::Tensor channels_last = values(shape, 0).contiguous(at::MemoryFormat::ChannelsLast);
    return inputs.emplace_back(channels_last.set_requires_grad(chance(0.8)));
  }

  TensorList inputs;
  /// It is false for a call that may refuse a change in place before its second derivative, where LibTorch would not.
  bool allows_edits_before_second_derivative = true;

 private:
  Rng rng_;
};

using Call = std::function<at::Tensor()>;

Call draw_linear(CallDraws& draw) {
  const int64_t features = draw.size(90);
  const int64_t outputs = draw.size(90);
  const at::Tensor input = draw.input(draw.rows_then(features + (draw.chance(0.01) ? 1 : 0)));
  const at::Tensor weight = draw.input({outputs, features});
  const at::Tensor bias = draw.chance(0.7) ? draw.input({draw.chance(0.05) ? 1 : outputs}) : at::Tensor();
  if (draw.chance(0.4)) {
    return [=] { return at::linear(input, weight, bias); };
  }
  if (draw.chance(0.5)) {
    return [=] { return torch::nn::functional::linear(input, weight, bias); };
  }
  draw.allows_edits_before_second_derivative = false;
  torch::nn::Linear layer(1, 1);
  layer->weight = weight;
  layer->bias = bias;
  const auto model = supervised(draw.chance(0.5) ? torch::nn::Sequential(layer, torch::nn::ReLU())
                                                 : torch::nn::Sequential(layer, torch::nn::Tanh()),
                                "mse");
  // The cube hides the kink, where a rounding error decides which side a value is on.
  return [=] { return model->forward({{"inputs", input}}).predictions.div(10).pow(3); };
}

Call draw_mlp(CallDraws& draw) {
  namespace nn = torch::nn;
  draw.allows_edits_before_second_derivative = false;
  int64_t width = draw.size(40);
  const at::Tensor input = draw.input(draw.rows_then(width), 0.3, 0.5);
  nn::Sequential net;
  for (int64_t layers = draw.between(1, 4); layers > 0; --layers) {
    const int64_t inputs = std::exchange(width, draw.size(draw.chance(0.1) ? 300 : 70));
    nn::Linear layer(1, 1);
    layer->weight = draw.input({width, inputs + (draw.chance(0.01) ? 1 : 0)}, 0, 0.9);
    layer->weight.detach().div_(std::sqrt(inputs));
    layer->bias = draw.chance(0.8) ? draw.input({width}, 0.05, 0.9) : at::Tensor();
    net->push_back(layer);
    const std::array activations = {nn::AnyModule(nn::Tanh()), nn::AnyModule(nn::GELU()), nn::AnyModule(nn::SiLU()),
                                    nn::AnyModule(nn::GELU(nn::GELUOptions().approximate("tanh")))};
    if (draw.chance(0.8)) {
      net->push_back(activations.at(draw.between(0, 3)));
    }
  }
  return [=, model = from_module(net)] { return model->forward({{"inputs", input}}).predictions; };
}

Call draw_batched_product(CallDraws& draw) {
  Shape left = draw.chance(0.6) ? Shape{draw.size(12)} : Shape{draw.size(4), draw.size(4)};
  Shape right = left;
  right.front() = draw.chance(0.1) ? 1 : right.front();
  const int64_t depth = draw.size(60);
  left.insert(left.end(), {draw.size(60), depth});
  right.insert(right.end(), {depth + (draw.chance(0.01) ? 1 : 0), draw.size(60)});
  const TensorList operands = {draw.input(left), draw.input(right)};
  const bool is_bmm = left.size() == 3 && draw.chance(0.5);
  return [=] { return is_bmm ? at::bmm(operands[0], operands[1]) : at::matmul(operands[0], operands[1]); };
}

Call draw_activation(CallDraws& draw) {
  const at::Tensor input = draw.input(draw.rows_then(draw.size(90)), 0.2);
  const double scale = draw.chance(0.2) ? std::pow(10, draw.between(1, 9)) : 2;
  input.detach().as_strided({1}, {1}).mul_(scale);
  const int64_t kind = draw.between(0, 3);
  if (kind == 3) {
    return [=] { return at::tanh(input); };
  }
  return [=] { return kind == 0 ? at::silu(input) : at::gelu(input, kind == 1 ? "tanh" : "none"); };
}

Call draw_dropout(CallDraws& draw) {
  const at::Tensor input = draw.input(draw.rows_then(draw.size(90)), 0.2);
  const double probability = static_cast<double>(draw.between(0, 9)) / 10;
  // The masks differ, so what was dropped is filled in. The gradient is then right only if it used the same mask.
  return [=] {
    const at::Tensor dropped = at::dropout(input, probability, /*train=*/true);
    return dropped + (input * dropped.eq(0) / (1 - probability));
  };
}

Call draw_layer_norm(CallDraws& draw) {
  const int64_t width = std::max<int64_t>(draw.size(450), 3);
  const at::Tensor input = draw.input(draw.rows_then(width));
  const at::Tensor weight = draw.chance(0.9) ? draw.input({width}) : at::Tensor();
  const at::Tensor bias = draw.chance(0.7) ? draw.input({width}) : at::Tensor();
  return [=] { return at::layer_norm(input, {width}, weight, bias, 1e-2); };
}

std::optional<at::Tensor> draw_mask(CallDraws& draw, const Shape& scores) {
  Shape shape = scores;
  for (size_t dim = 0; dim < 3; ++dim) {
    shape[dim] = draw.chance(0.5) ? 1 : shape[dim];
  }
  shape.erase(shape.begin(), shape.begin() + (draw.chance(0.3) ? draw.between(1, 2) : 0));
  if (draw.chance(0.5)) {
    return draw.input(shape, 0.5, 0.3);
  }
  at::Tensor mask = draw.values(shape).gt(draw.chance(0.1) ? 1.5 : -0.5);  // The former leaves some queries no key.
  if (draw.chance(0.4)) {
    mask = at::zeros(shape).masked_fill(mask.logical_not(), -INFINITY);
  }
  draw.inputs.push_back(mask);
  return draw.chance(0.4) ? mask.expand(scores) : mask;
}

Call draw_attention(CallDraws& draw) {
  const Shape scores = {draw.size(4), draw.size(4), draw.size(45), draw.size(45)};
  const int64_t width = draw.size(40);
  const auto heads = [&](int64_t tokens) { return draw.input({scores[0], scores[1], tokens, width}, 0.3); };
  const at::Tensor query = heads(scores[2]);
  const at::Tensor key = heads(scores[3]);
  const at::Tensor value = draw.chance(0.2) ? key : heads(scores[3]);
  const std::optional<at::Tensor> mask = draw.chance(0.6) ? draw_mask(draw, scores) : std::nullopt;
  const double dropout = draw.chance(0.3) ? 1e-15 : 0;  // It drops nothing, but changes LibTorch's path.
  const bool is_causal = draw.chance(mask ? 0.03 : 0.5);
  const std::optional<double> scale = draw.chance(0.3) ? std::optional(0.2) : std::nullopt;
  return [=] { return at::scaled_dot_product_attention(query, key, value, mask, dropout, is_causal, scale); };
}

Call draw_cross_entropy(CallDraws& draw) {
  const int64_t rows = draw.size(70);
  const int64_t classes = draw.size(70);
  const at::Tensor logits = draw.input({rows, classes});
  const int64_t ignored = draw.chance(0.5) ? kIgnoreIndex : 1;
  const at::Tensor labels =
      draw.values({rows}).mul(1000).abs().to(at::kLong).remainder(classes + (draw.chance(0.02) ? 5 : 0));
  draw.inputs.push_back(labels.masked_fill_(draw.values({rows}).gt(1), ignored));
  const double smoothing = draw.chance(0.4) ? 0.1 : 0;
  const int64_t reduction = draw.chance(0.9) ? at::Reduction::Mean : at::Reduction::Sum;
  return [=] { return at::cross_entropy_loss(logits, labels, {}, reduction, ignored, smoothing); };
}

Call draw_convolution(CallDraws& draw) {
  const bool is_wide = draw.chance(0.5);
  const int64_t channels = draw.size(is_wide ? 150 : 50);
  const int64_t outputs = draw.size(is_wide ? 150 : 50);
  const int64_t side = is_wide ? 9 : 35;
  const at::Tensor input = draw.images({draw.size(5), channels, draw.size(side), draw.size(side)});
  const at::Tensor weight =
      draw.images({outputs, channels + (draw.chance(0.01) ? 1 : 0), 3, draw.chance(0.03) ? 2 : 3});
  const at::Tensor bias = draw.chance(0.5) ? draw.input({outputs}) : at::Tensor();
  const int64_t padding = draw.chance(0.6) ? 1 : draw.between(0, 3);
  const Shape paddings = {padding, draw.chance(0.05) ? 0 : padding};
  const int64_t stride = draw.chance(0.05) ? 2 : 1;
  if (weight.size(3) == 3 && draw.chance(0.1)) {
    return [=] { return at::conv2d(input, weight, bias, 1, "same"); };
  }
  return [=] { return at::conv2d(input, weight, bias, stride, paddings); };
}

/// LibTorch's batch norm misreads some strides of the gradient for an image of one row or column, so it gets none of
/// them.
at::Tensor flat_if_thin(const at::Tensor& images) {
  return images.dim() == 4 && std::min(images.size(2), images.size(3)) == 1 ? images.flatten() : images;
}

Call draw_batch_norm(CallDraws& draw) {
  const int64_t channels = draw.size(40);
  const Shape shape = {draw.size(8) + 1, channels, draw.size(14), draw.size(14)};
  const bool is_layer = draw.chance(0.4);
  const at::Tensor input =
      is_layer || draw.chance(0.8) ? draw.images(shape) : draw.input({shape[0], channels, shape[2]});
  torch::nn::BatchNorm2d layer(torch::nn::BatchNormOptions(channels).eps(1e-2).momentum(0.3));
  // With the channels last, LibTorch ignores these strides, and may read beyond the tensor.
  const double chance_of_odd_strides = input.is_contiguous() ? 0.05 : 0;
  layer->weight = draw.chance(0.9) ? draw.input({channels}, chance_of_odd_strides) : at::Tensor();
  layer->bias = draw.chance(0.9) ? draw.input({channels}, chance_of_odd_strides) : at::Tensor();
  layer->running_mean = draw.values({channels}, chance_of_odd_strides);
  layer->running_var = draw.values({channels}, 0).abs();
  layer->train(draw.chance(0.7));
  const auto model = supervised(torch::nn::Sequential(layer, torch::nn::ReLU()), "mse");
  return [=] {
    const at::Tensor output = is_layer ? model->forward({{"inputs", input}}).predictions.pow(3)
                                       : at::batch_norm(input, layer->weight, layer->bias, layer->running_mean,
                                                        layer->running_var, layer->is_training(), 0.3, 1e-2, false);
    // The statistics are compared as a part of the result.
    output.data().select(0, 0).transpose(0, -1).add_(layer->running_mean + layer->running_var +
                                                     layer->num_batches_tracked);
    return flat_if_thin(output);
  };
}

/// Only an exported graph makes this call.
Call draw_residual_batch_norm(CallDraws& draw) {
  const Shape shape = {draw.size(8) + 1, draw.size(40), draw.size(14), draw.size(14)};
  const fused::BatchNormCall call{.input = draw.images(shape),
                                  .weight = draw.input({shape[1]}, 0),
                                  .bias = draw.input({shape[1]}, 0),
                                  .epsilon = 1e-2,
                                  .residual = draw.images(shape),
                                  .has_relu = draw.chance(0.7)};
  return [=] {
    std::optional<at::Tensor> output =
        fused::SubstitutionScope::is_active() ? fused::batch_norm_on_kernels(call) : std::nullopt;
    if (!output) {
      const at::Tensor sum =
          at::batch_norm(call.input, call.weight, call.bias, {}, {}, true, 0, 1e-2, false) + call.residual;
      output = call.has_relu ? sum.relu() : sum;
    }
    return flat_if_thin(output->pow(3));
  };
}

/// The evaluation of a convolution and a batch norm, which fold into one where no gradient is needed.
Call draw_folded_batch_norm(CallDraws& draw) {
  namespace nn = torch::nn;
  const int64_t channels = draw.size(50);
  const int64_t outputs = draw.size(90);
  const at::Tensor input = draw.images({draw.size(5), channels, draw.size(20), draw.size(20)});
  nn::Conv2d layer(nn::Conv2dOptions(1, 1, 3).padding(draw.between(0, 2)).stride(draw.chance(0.05) ? 2 : 1));
  layer->weight = draw.images({outputs, channels, 3, 3});
  layer->bias = draw.chance(0.5) ? draw.input({outputs}) : at::Tensor();
  nn::BatchNorm2d norm(nn::BatchNormOptions(outputs).eps(1e-2).affine(false));
  norm->weight = draw.chance(0.9) ? draw.input({outputs}, 0) : at::Tensor();
  norm->bias = draw.chance(0.9) ? draw.input({outputs}, 0) : at::Tensor();
  norm->running_mean = draw.values({outputs}, 0);
  norm->running_var = draw.values({outputs}, 0).abs();
  norm->eval();
  const auto model =
      from_module(draw.chance(0.5) ? nn::Sequential(layer, norm, nn::ReLU()) : nn::Sequential(layer, norm));
  return [=, has_gradient = draw.chance(0.1)] {
    const c10::AutoGradMode mode(has_gradient);
    const at::Tensor output = model->forward({{"inputs", input}}).predictions;
    return has_gradient ? output.div(100).pow(3) : output;
  };
}

Call draw_max_pool(CallDraws& draw) {
  const int64_t side = draw.chance(0.15) ? 120 : 20;
  const at::Tensor input = draw.images({draw.size(3), draw.size(40), draw.size(side), draw.size(side)});
  const Shape size = {draw.between(1, 4), draw.between(1, 4)};
  const Shape stride = draw.chance(0.3) ? Shape() : Shape{draw.between(1, 4), draw.between(1, 4)};
  const Shape padding = {draw.between(0, size[0] / 2), draw.between(0, (size[1] / 2) + (draw.chance(0.03) ? 1 : 0))};
  const bool has_ties = draw.chance(0.5);
  const bool rounds_up = draw.chance(0.05);
  return [=] { return at::max_pool2d(has_ties ? input.relu() : input, size, stride, padding, 1, rounds_up); };
}

Call draw_lstm(CallDraws& draw) {
  const int64_t features = draw.size(30);
  const int64_t units = draw.size(draw.chance(0.2) ? 150 : 30);
  const int64_t layers = draw.between(1, 2);
  const int64_t directions = draw.chance(0.3) ? 2 : 1;
  const bool has_biases = draw.chance(0.8);
  const bool is_batch_first = draw.chance(0.5);
  const at::Tensor input = draw.input({draw.size(14), draw.size(14), features}, 0.3);
  const Shape state = {layers * directions, input.size(is_batch_first ? 0 : 1), units};
  const TensorList states = {draw.input(state, 0.2, 0.4), draw.input(state, 0.2, 0.4)};
  TensorList weights;
  for (int64_t index = 0; index < layers * directions; ++index) {
    for (const int64_t width : {index < directions ? features : directions * units, units}) {
      weights.push_back(draw.input({4 * units, width}, 0));
      weights.back().detach().div_(std::sqrt(width));
    }
    for (int64_t bias = 0; has_biases && bias < 2; ++bias) {
      weights.push_back(draw.input({4 * units}, 0));
    }
  }
  const bool takes_states = draw.chance(0.4);
  return [=] {
    const auto [output, hidden, cell] =
        at::lstm(input, states, weights, has_biases, layers, 0, true, directions == 2, is_batch_first);
    return takes_states ? at::cat({hidden, cell}) : output;
  };
}

struct CallOutcome {
  bool is_valid = false;
  bool reached_kernels = false;
  bool is_attention = false;
  /// Only dimensions larger than 1 are listed.
  Shape strides{};
  /// This counts the memory that the result and its graph hold.
  int64_t bytes = 0;
  /// This holds the result and then the gradients. It is unset if the backward pass throws.
  std::optional<TensorList> values{};
};

TensorList differentiate(const at::Tensor& result, CallDraws& draw, const std::function<void()>& edit) {
  TensorList found = {result.detach().clone()};
  TensorList asked;
  std::ranges::copy_if(draw.inputs, std::back_inserter(asked), &at::Tensor::requires_grad);
  const at::Tensor direction = draw.values(result.sizes().vec());
  const bool is_twice = draw.chance(0.15);
  if (!result.requires_grad()) {
    return found;
  }
  if (!is_twice || draw.allows_edits_before_second_derivative) {
    edit();
  }
  at::Tensor squares = at::zeros({});
  for (const at::Tensor& gradient : torch::autograd::grad({result}, asked, {direction}, is_twice, is_twice, true)) {
    squares = found.emplace_back(gradient).defined() ? squares + gradient.square().sum() : squares;
  }
  if (squares.requires_grad()) {
    for (const at::Tensor& gradient : torch::autograd::grad({squares}, asked, {}, false, false, true)) {
      // Where a second derivative is zero, one graph may have a path to the input and the other none.
      found.push_back(gradient.defined() ? gradient.square().sum().sqrt() : at::zeros({}));
    }
  }
  return found;
}

/// With `edits`, an input or the result is changed in place between the forward and backward passes.
CallOutcome make_call(uint64_t seed, bool substitutes, bool edits) {
  const std::array kinds = {draw_linear,
                            draw_linear,
                            draw_mlp,
                            draw_batched_product,
                            draw_activation,
                            draw_dropout,
                            draw_attention,
                            draw_attention,
                            draw_layer_norm,
                            draw_cross_entropy,
                            draw_convolution,
                            draw_batch_norm,
                            draw_residual_batch_norm,
                            draw_folded_batch_norm,
                            draw_max_pool,
                            draw_lstm};
  CallDraws draw(seed);
  const auto draw_call = kinds.at(seed % kinds.size());
  const Call call = draw_call(draw);
  const fused::SubstitutionScope scope(substitutes);
  CallOutcome outcome;
  try {
    const TensorMemory memory;
    const at::Tensor result = call();
    outcome = {.is_valid = true,
               .reached_kernels = reached_kernels(result),
               .is_attention = draw_call == draw_attention,
               .bytes = memory.held()};
    for (int64_t dim = 0; dim < result.dim(); ++dim) {
      outcome.strides.push_back(result.size(dim) > 1 ? result.stride(dim) : 0);
    }
    const auto place = static_cast<size_t>(draw.between(0, std::ssize(draw.inputs)));
    const at::Tensor edited = place < draw.inputs.size() ? draw.inputs[place] : result;
    outcome.values = differentiate(result, draw, [&] {
      if (edits) {
        edited.detach().as_strided({1}, {1}).fill_(1);
      }
    });
  } catch (const std::exception&) {
    outcome.values.reset();
  }
  return outcome;
}

::testing::AssertionResult have_same_values(const TensorList& actual, const TensorList& expected) {
  for (size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    if (actual[i].defined() != expected[i].defined()) {
      return ::testing::AssertionFailure() << "only one has the tensor " << i;
    }
    const auto largest = [&] { return expected[i].nan_to_num().abs().max().item<double>(); };
    if (expected[i].defined() && !actual[i].allclose(expected[i], 0, 1e-4 * std::max(1.0, largest()), true)) {
      return ::testing::AssertionFailure() << "the tensor " << i << " is off by "
                                           << (actual[i] - expected[i]).abs().max().item() << " of " << largest();
    }
  }
  return ::testing::AssertionResult(actual.size() >= expected.size()) << "a derivative is missing";
}

::testing::AssertionResult is_invisible(uint64_t seed, int64_t& reached) {
  const bool edits = Rng(seed).fork(1).uniform() < 0.5;
  const CallOutcome stock = make_call(seed, /*substitutes=*/false, /*edits=*/false);
  const CallOutcome own = make_call(seed, /*substitutes=*/true, edits);
  reached += own.reached_kernels ? 1 : 0;
  if (own.is_valid != stock.is_valid || own.strides != stock.strides || own.bytes > stock.bytes) {
    return ::testing::AssertionFailure() << "valid " << own.is_valid << " and " << stock.is_valid << ", strides "
                                         << at::IntArrayRef(own.strides) << " and " << at::IntArrayRef(stock.strides)
                                         << ", bytes " << own.bytes << " and " << stock.bytes;
  }
  if (!own.values) {
    return ::testing::AssertionResult(!make_call(seed, /*substitutes=*/false, edits).values) << "LibTorch allows it";
  }
  // LibTorch's flash kernel gives memory that it never wrote for queries that overlap, so there is nothing to compare.
  if (stock.is_attention && stock.strides.back() > 1) {
    return ::testing::AssertionResult(!own.reached_kernels) << "the kernels took it";
  }
  // The kernels may allow an edit that LibTorch refuses, but it must then leave the gradients as they were.
  return stock.values ? have_same_values(*own.values, *stock.values) : ::testing::AssertionSuccess();
}

// STOKER_DIFFERENTIAL_CASES sets how many there are.
TEST(SubstitutionOnRandomCalls, NeverDiffersFromLibTorchInValuesLayoutMemoryOrWhatItAllows) {
  if (!has_cpu_kernels()) {
    GTEST_SKIP() << "this processor has no kernels";
  }
  const char* asked_for = std::getenv("STOKER_DIFFERENTIAL_CASES");
  const uint64_t cases = asked_for != nullptr ? std::stoull(asked_for) : 2700;
  const ScopeExit threads = thread_count_scope(2);
  int64_t reached = 0;
  for (uint64_t seed = 0; seed < cases; ++seed) {
    EXPECT_TRUE(is_invisible(seed, reached)) << "seed " << seed;
  }
  std::cout << cases << " cases, of which " << reached << " reached the kernels\n";
  EXPECT_GT(reached, cases / 4);
}

}  // namespace
}  // namespace stoker::test
