// What the Trainer itself costs a step, with a model that does nearly nothing: stoker-bench-loop [STEPS]

#include <chrono>
#include <iostream>

#include <fmt/format.h>
#include <torch/torch.h>

#include <stoker/stoker.h>

namespace {

using Clock = std::chrono::steady_clock;
constexpr int64_t kTurnSteps = 1000;

struct Empty : torch::nn::Module {
  at::Tensor weight = register_parameter("weight", torch::ones({1}));

  at::Tensor forward(const at::Tensor& inputs) const { return weight.dot(inputs.view({1})); }
};

/// The LibTorch calls that a step cannot do without: the batch, both passes, the norm, and the fused update.
class BareLoop {
 public:
  explicit BareLoop(at::Tensor inputs) : inputs_(std::move(inputs)) {}

  void step() {
    model_.forward(inputs_.narrow(0, steps_++ % inputs_.size(0), 1)).backward();
    const torch::NoGradGuard no_grad;
    const at::Tensor gradient = std::exchange(model_.weight.mutable_grad(), {});
    if (std::isfinite(gradient.norm().item<double>())) {
      at::_fused_adamw_({model_.weight}, {gradient}, {mean_}, {square_}, {}, {count_.fill_(steps_)}, 1e-5, 0.9, 0.999,
                        0, 1e-8, /*amsgrad=*/false, /*maximize=*/false);
    }
  }

 private:
  at::Tensor inputs_;
  Empty model_;
  at::Tensor mean_ = torch::zeros({1});
  at::Tensor square_ = torch::zeros({1});
  at::Tensor count_ = torch::zeros({});
  int64_t steps_ = 0;
};

/// After every so many of the Trainer's steps it runs as many bare ones, so that both meet the same machine.
class TakeTurns final : public stoker::Callback {
 public:
  explicit TakeTurns(const at::Tensor& inputs) : bare_(inputs) {}

  void on_step_end(const stoker::CallbackContext& context) override {
    if (context.state.global_step % kTurnSteps != 0) {
      return;
    }
    trainer_times.push_back(microseconds_a_step());
    for (int64_t step = 0; step < kTurnSteps; ++step) {
      bare_.step();
    }
    bare_times.push_back(microseconds_a_step());
  }

  std::vector<double> trainer_times;
  std::vector<double> bare_times;

 private:
  double microseconds_a_step() {
    const Clock::time_point before = std::exchange(turn_start_, Clock::now());
    return std::chrono::duration<double, std::micro>(turn_start_ - before).count() / kTurnSteps;
  }

  BareLoop bare_;
  Clock::time_point turn_start_ = Clock::now();
};

}  // namespace

int main(int argc, char** argv) try {
  const int64_t steps = std::max(10 * kTurnSteps, argc > 1 ? static_cast<int64_t>(std::stoll(argv[1])) : 1'000'000);
  const at::Tensor inputs = torch::rand({10'000, 1}) - 0.5;
  const auto turns = std::make_shared<TakeTurns>(inputs);
  stoker::Trainer({.model = stoker::from_module(std::make_shared<Empty>()),
                   .args = {.output_dir = "",
                            .max_steps = steps,
                            .per_device_train_batch_size = 1,
                            .logging_strategy = stoker::IntervalStrategy::No,
                            .log_level = stoker::LogLevel::Error,
                            .disable_tqdm = true,
                            .report_to = {},
                            .save_strategy = stoker::IntervalStrategy::No,
                            .device = "cpu"},
                   .train_dataset = stoker::tensor_dataset({{"inputs", inputs}}),
                   .callbacks = {turns}})
      .train();
  const std::vector<at::Tensor> own = torch::tensor(turns->trainer_times).chunk(10);
  const std::vector<at::Tensor> bare = torch::tensor(turns->bare_times).chunk(10);
  for (size_t i = 0; i < own.size(); ++i) {
    const auto median = [](const at::Tensor& times) { return times.median().item<double>(); };
    fmt::print("tenth {:2} of {} steps: Trainer {:.1f} µs a step, bare LibTorch {:.1f}, difference {:.1f}\n", i + 1,
               steps, median(own[i]), median(bare[i]), median(own[i] - bare[i]));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
