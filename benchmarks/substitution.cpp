// Times each substituted operator, forward and backward, against LibTorch's own, over usual and awkward shapes.
// A ratio below 1 is a shape that should be left to LibTorch.

#include "kernels/substitution.h"

#include <algorithm>
#include <chrono>
#include <functional>

#include <fmt/format.h>
#include <torch/torch.h>

#include <stoker/nn/module_model.h>
#include <stoker/runtime/allocator.h>
#include <stoker/runtime/autocast.h>

namespace {

using Tensors = std::vector<at::Tensor>;

/// The shapes of one operator that the kernels took.
class Results {
 public:
  Results(const char* name, bool is_wanted, bool lists_all)
      : name_(name), is_wanted_(is_wanted), lists_all_(lists_all) {}

  void measure(const std::string& shape, const Tensors& inputs, const std::function<at::Tensor()>& call) {
    if (!is_wanted_) {
      return;
    }
    const at::Tensor result = with(true, call);
    if (!is_fused(result.grad_fn().get())) {
      ++left_;
      return;
    }
    const at::Tensor direction = at::randn_like(result);
    const auto seconds = [&](bool substitutes) {
      const auto start = std::chrono::steady_clock::now();
      torch::autograd::grad({with(substitutes, call)}, inputs, {direction}, false, false, /*allow_unused=*/true);
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    double stock = seconds(false);
    double own = seconds(true);
    for (int round = std::clamp(static_cast<int>(0.02 / stock), 4, 200); round > 0; --round) {
      stock = std::min(stock, seconds(false));
      own = std::min(own, seconds(true));
    }
    ratios_.emplace_back(stock / own, shape);
    if (lists_all_) {
      fmt::print("{} {}: {:.2f}, from {:.0f} us\n", name_, shape, stock / own, stock * 1e6);
    }
  }

  void print() {
    std::ranges::sort(ratios_);
    if (!ratios_.empty()) {
      fmt::print("{:<14} {:>3} shapes taken, {:>3} left; speed-up: median {:.2f}, least {:.2f} at {}\n", name_,
                 ratios_.size(), left_, ratios_[ratios_.size() / 2].first, ratios_.front().first,
                 ratios_.front().second);
    }
  }

 private:
  /// An LSTM's result is a view or a join of its kernel's.
  static bool is_fused(const torch::autograd::Node* node) {
    return node != nullptr && (node->name().find("::Fused") != std::string::npos ||
                               (node->num_outputs() > 0 && is_fused(node->next_edge(0).function.get())));
  }

  static at::Tensor with(bool substitutes, const std::function<at::Tensor()>& call) {
    const stoker::fused::SubstitutionScope scope(substitutes);
    return call();
  }

  const char* name_;
  bool is_wanted_;
  bool lists_all_;
  int left_ = 0;
  std::vector<std::pair<double, std::string>> ratios_;
};

at::Tensor learnt(at::IntArrayRef shape) {
  return at::randn(shape).requires_grad_();
}

void measure_linear(Results results) {
  for (const int64_t rows : {1, 2, 4, 8, 16, 64, 256, 1024, 200'000}) {
    for (const int64_t inputs : {1, 2, 8, 16, 32, 64, 128, 512, 2048}) {
      for (const int64_t outputs : {1, 2, 8, 16, 32, 64, 128, 512, 2048}) {
        if (rows * inputs * outputs <= 600'000'000 && rows * (inputs + outputs) <= 15'000'000) {
          const Tensors x = {learnt({rows, inputs}), learnt({outputs, inputs}), learnt({outputs})};
          results.measure(fmt::format("{} x {} x {}", rows, inputs, outputs), x,
                          [&] { return torch::nn::functional::linear(x[0], x[1], x[2]); });
        }
      }
    }
  }
  results.print();
}

/// Under autocast the kernels take only small layers.
void measure_mlp(Results results, std::optional<at::ScalarType> autocast) {
  namespace nn = torch::nn;
  for (const int64_t rows : {1, 4, 16, 64, 256, 4096}) {
    for (const int64_t width : {4, 16, 64, 128, 256, 512}) {
      for (const int64_t outputs : {1, 10}) {
        const nn::Sequential net(nn::Linear(8, width), nn::Tanh(), nn::Linear(width, width), nn::GELU(),
                                 nn::Linear(width, outputs));
        const std::shared_ptr<stoker::Model> model = stoker::from_module(net);
        const stoker::Batch batch = {{"inputs", at::randn({rows, 8})}};
        results.measure(fmt::format("{} rows, 8-{}-{}-{}", rows, width, width, outputs), net->parameters(), [&] {
          const stoker::AutocastScope scope(at::kCPU, autocast);
          return model->forward(batch).predictions;
        });
      }
    }
  }
  results.print();
}

void measure_bmm(Results results) {
  for (const int64_t batch : {4, 5, 64}) {
    for (const int64_t rows : {16, 50, 512}) {
      for (const int64_t depth : {16, 64, 512}) {
        for (const int64_t columns : {16, 50, 512}) {
          if (batch * rows * depth * columns <= 1'100'000'000) {
            const Tensors x = {learnt({batch, rows, depth}), learnt({batch, columns, depth})};
            results.measure(fmt::format("{} of {} x {} x {}", batch, rows, depth, columns), x,
                            [&] { return x[0].bmm(x[1].mT()); });
          }
        }
      }
    }
  }
  results.print();
}

/// `call` is given the rows, a vector as wide as they are, and a class for each row.
void measure_rows(Results results,
                  const std::function<at::Tensor(const at::Tensor&, const at::Tensor&, const at::Tensor&)>& call) {
  for (const int64_t elements : {1024, 16'384, 1'048'576}) {
    for (const int64_t width : {1, 2, 4, 8, 12, 16, 32, 64, 256, 512, 1024, 1'048'576}) {
      if (width <= elements) {
        const at::Tensor rows = learnt({elements / width, width});
        const at::Tensor weight = learnt({width});
        const at::Tensor labels = at::randint(width, {rows.size(0)}, at::kLong);
        results.measure(fmt::format("{} x {}", rows.size(0), width), {rows, weight},
                        [&] { return call(rows, weight, labels); });
      }
    }
  }
  results.print();
}

void measure_attention(Results results) {
  for (const auto& [heads, queries, keys] : {std::array<int64_t, 3>{4096, 2, 2},
                                             {1024, 8, 8},
                                             {64, 1, 512},
                                             {64, 4, 512},
                                             {64, 512, 1},
                                             {64, 512, 4},
                                             {4, 16, 16},
                                             {32, 128, 128},
                                             {3, 256, 256},
                                             {4, 1024, 1024},
                                             {2, 4096, 4096},
                                             {2, 64, 16384}}) {
    for (const int64_t width : {1, 8, 16, 64, 256}) {
      for (const double dropout : {0.0, 0.1}) {
        if (heads * queries * keys * std::max<int64_t>(width, 16) <= 2'200'000'000 &&
            (dropout == 0 || queries < 4096)) {
          const Tensors x = {learnt({1, heads, queries, width}), learnt({1, heads, keys, width}),
                             learnt({1, heads, keys, width})};
          results.measure(fmt::format("{} heads, {} x {}, width {}, dropout {}", heads, queries, keys, width, dropout),
                          x, [&] { return at::scaled_dot_product_attention(x[0], x[1], x[2], {}, dropout); });
        }
      }
    }
  }
  results.print();
}

/// `call` is given a batch of images.
void measure_images(Results results, const std::function<at::Tensor(const at::Tensor&)>& call) {
  for (const auto layout : {at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast}) {
    for (const auto& [images, side] :
         {std::pair<int64_t, int64_t>{64, 2}, {32, 3}, {1, 8}, {32, 7}, {16, 32}, {2, 150}}) {
      for (const int64_t channels : {1, 4, 16, 100}) {
        const at::Tensor x = at::randn({images, channels, side, side}).contiguous(layout).requires_grad_();
        results.measure(fmt::format("{} x {} x {}^2, {}", images, channels, side, c10::str(layout)), {x},
                        [&] { return call(x); });
      }
    }
  }
  results.print();
}

void measure_convolution(Results results) {
  for (const auto layout : {at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast}) {
    for (const auto& [images, side] : {std::pair<int64_t, int64_t>{64, 2},
                                       {32, 3},
                                       {1, 4},
                                       {16, 4},
                                       {32, 5},
                                       {1, 8},
                                       {16, 14},
                                       {1, 32},
                                       {16, 32},
                                       {2, 150}}) {
      for (const auto& [inputs, outputs] :
           {std::pair<int64_t, int64_t>{8, 16}, {16, 16}, {16, 64}, {32, 32}, {64, 64}, {100, 200}, {512, 512}}) {
        if (images * side * side * inputs * outputs <= 200'000'000) {
          const Tensors x = {at::randn({images, inputs, side, side}).contiguous(layout).requires_grad_(),
                             at::randn({outputs, inputs, 3, 3}).contiguous(layout).requires_grad_(), learnt({outputs})};
          results.measure(fmt::format("{} x {}^2, {} to {}, {}", images, side, inputs, outputs, c10::str(layout)), x,
                          [&] { return at::conv2d(x[0], x[1], x[2], 1, 1); });
        }
      }
    }
  }
  results.print();
}

void measure_lstm(Results results) {
  for (const auto& [steps, rows] :
       {std::pair<int64_t, int64_t>{1, 32}, {32, 1}, {300, 1}, {20, 4}, {50, 32}, {10, 512}}) {
    for (const int64_t units : {1, 8, 32, 100, 256, 1024}) {
      if (steps * rows * units * units <= 400'000'000) {
        torch::nn::LSTM lstm(units, units);
        const at::Tensor x = learnt({steps, rows, units});
        results.measure(fmt::format("{} steps of {} x {}", steps, rows, units), lstm->parameters(),
                        [&] { return std::get<0>(lstm(x)); });
      }
    }
  }
  results.print();
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> flags(argv + 1, argv + argc);
  const bool lists_all = std::erase(flags, "--all") > 0;
  if (std::ranges::any_of(flags, [](const std::string& flag) { return flag.starts_with('-'); })) {
    fmt::print("[OPERATOR...]  chooses some of the operators\n--all  also prints each shape's speed-up\n");
    return 0;
  }
  const auto results_of = [&](const char* name) {
    return Results(name, flags.empty() || std::ranges::count(flags, name) > 0, lists_all);
  };
  stoker::use_caching_allocator();  // Page faults would hide both contestants.
  measure_linear(results_of("linear"));
  measure_mlp(results_of("mlp"), std::nullopt);
  measure_mlp(results_of("mlp_bf16"), at::kBFloat16);
  measure_bmm(results_of("bmm"));
  measure_rows(results_of("gelu"), [](const auto& x, const auto&, const auto&) { return at::gelu(x); });
  measure_rows(results_of("silu"), [](const auto& x, const auto&, const auto&) { return at::silu(x); });
  measure_rows(results_of("dropout"),
               [](const auto& x, const auto&, const auto&) { return at::dropout(x, 0.1, true); });
  measure_rows(results_of("layer_norm"), [](const auto& x, const auto& weight, const auto&) {
    return at::layer_norm(x, weight.sizes(), weight, weight);
  });
  measure_rows(results_of("cross_entropy"),
               [](const auto& x, const auto&, const auto& labels) { return at::cross_entropy_loss(x, labels); });
  measure_attention(results_of("attention"));
  measure_rows(results_of("tanh"), [](const auto& x, const auto&, const auto&) { return at::tanh(x); });
  measure_convolution(results_of("convolution"));
  measure_images(results_of("batch_norm"),
                 [](const auto& x) { return at::batch_norm(x, {}, {}, {}, {}, true, 0, 1e-5, false); });
  measure_images(results_of("max_pool"), [](const auto& x) { return at::max_pool2d(x, 2); });
  measure_lstm(results_of("lstm"));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
