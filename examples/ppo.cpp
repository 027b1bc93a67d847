// This example balances a cart-pole with proximal policy optimization (Schulman et al., 2017). The host plays the
// episodes and pushes the batches. The reward that it logs chooses the best policy, and ends the run.

#include <array>
#include <cmath>
#include <iostream>
#include <ranges>

#include <torch/torch.h>

#include <stoker/stoker.h>

namespace {

constexpr int64_t kLongestEpisode = 500;

/// Simulates the pole of Barto, Sutton and Anderson (1983). The reward is 1 for each step that it stays up.
struct CartPole {
  /// Holds the cart's position and speed, and the pole's angle and angular speed.
  std::array<float, 4> state{};

  /// Returns false once the pole has fallen or the cart has left the track.
  bool push(bool to_the_right) {
    const auto [x, speed, angle, spin] = state;
    const float drive = ((to_the_right ? 10.0F : -10.0F) + (0.05F * spin * spin * std::sin(angle))) / 1.1F;
    const float cosine = std::cos(angle);
    const float turn = ((9.8F * std::sin(angle)) - (cosine * drive)) / ((2.0F / 3) - (cosine * cosine / 22));
    state = {x + (0.02F * speed), speed + (0.02F * (drive - (turn * cosine / 22))), angle + (0.02F * spin),
             spin + (0.02F * turn)};
    return std::abs(state[0]) < 2.4F && std::abs(state[2]) < 0.2094F;
  }
  at::Tensor observe() const { return torch::tensor(at::ArrayRef(state)); }
};

torch::nn::Sequential make_network(int64_t outputs) {
  using torch::nn::Linear;
  using torch::nn::Tanh;
  torch::nn::Sequential layers(Linear(4, 64), Tanh(), Linear(64, 64), Tanh(), Linear(64, outputs));
  return layers;
}

struct Agent : torch::nn::Module {
  torch::nn::Sequential actor = register_module("actor", make_network(2));
  torch::nn::Sequential critic = register_module("critic", make_network(1));
  double clip = 0.2;

  at::Tensor log_policy(const at::Tensor& states) { return actor->forward(states).log_softmax(-1); }

  stoker::ModelOutput forward(const stoker::Batch& batch) {
    const at::Tensor log_ratio = log_policy(batch["states"]).gather(1, batch["actions"]) - batch["log_probs"];
    const at::Tensor ratio = log_ratio.exp();
    const at::Tensor gain =
        torch::min(ratio * batch["advantages"], ratio.clamp(1 - clip, 1 + clip) * batch["advantages"]);
    return {.loss_terms = {{"policy", -gain.mean()},
                           {"value", torch::mse_loss(critic->forward(batch["states"]), batch["returns"]), 0.5}},
            .scalars = {{"kl", (ratio - 1 - log_ratio).mean()}}};
  }
};

/// Plays whole episodes until they have `steps` steps. Returns those steps, and the episodes' mean reward.
std::pair<stoker::Batch, double> play(Agent& agent, int64_t steps, stoker::Rng rng) {
  constexpr double kDiscount = 0.99;
  constexpr double kLambda = 0.95;
  const torch::NoGradGuard no_grad;
  std::vector<at::Tensor> states;
  std::vector<int64_t> actions;
  std::vector<double> advantages;
  double episodes = 0;
  for (; std::ssize(actions) < steps; ++episodes) {
    CartPole pole;
    std::ranges::generate(pole.state, [&] { return static_cast<float>((rng.uniform() - 0.5) / 10); });
    std::vector<at::Tensor> own = {pole.observe()};
    bool is_up = true;
    while (is_up && std::ssize(own) <= kLongestEpisode) {
      states.push_back(own.back());
      actions.push_back(rng.uniform() < agent.log_policy(own.back())[1].exp().item<double>() ? 1 : 0);
      is_up = pole.push(actions.back() == 1);
      own.push_back(pole.observe());
    }
    // This is generalised advantage estimation. Rewards are scaled so that values stay below 1.
    const at::Tensor values = agent.critic->forward(torch::stack(own));
    double next_value = is_up ? values[-1].item<double>() : 0;
    double advantage = 0;
    advantages.resize(actions.size());
    for (auto place = advantages.rbegin();
         const int64_t t : std::views::iota(int64_t{0}, std::ssize(own) - 1) | std::views::reverse) {
      const auto value = values[t].item<double>();
      *place++ = advantage = (1 - kDiscount) + (kDiscount * next_value) - value + (kDiscount * kLambda * advantage);
      next_value = value;
    }
  }
  const at::Tensor seen = torch::stack(states);
  const at::Tensor taken = torch::tensor(actions).unsqueeze(1);
  const at::Tensor gains = torch::tensor(advantages, torch::kFloat).unsqueeze(1);
  return {{{"states", seen},
           {"actions", taken},
           {"log_probs", agent.log_policy(seen).gather(1, taken)},
           {"advantages", (gains - gains.mean()) / (gains.std() + 1e-8)},
           {"returns", gains + agent.critic->forward(seen)}},
          static_cast<double>(actions.size()) / episodes};
}

}  // namespace

int main(int argc, char** argv) try {
  int64_t rollout = 2048;
  double clip = 0.2;
  const auto args = stoker::parse_flags(argc, argv,
                                        {.output_dir = "runs/ppo",
                                         .max_steps = 5000,
                                         .learning_rate = 1e-3,
                                         .max_grad_norm = 0.5,
                                         .logging_steps = 32,
                                         .save_strategy = stoker::IntervalStrategy::No,
                                         .load_best_model_at_end = true,
                                         .metric_for_best_model = "reward",
                                         .device = "cpu"},
                                        {{"rollout", rollout, "Sets the steps to play between updates."},
                                         {"clip", clip, "Limits how far an update moves an action's probability."}});
  stoker::set_seed(args.seed);
  const auto agent = std::make_shared<Agent>();
  agent->clip = clip;
  stoker::Trainer trainer({.model = stoker::from_module(agent), .args = args});
  trainer.add_callback(
      std::make_shared<stoker::EarlyStoppingCallback>(stoker::EarlyStoppingOptions{.patience = 20, .target = 495}));

  stoker::TrainingRun run = trainer.begin();
  const stoker::Rng rng(static_cast<uint64_t>(args.seed));
  while (!run.should_stop()) {
    const auto [steps, reward] =
        play(*agent, std::max<int64_t>(rollout, 8), rng.fork(static_cast<uint64_t>(trainer.state().global_step)));
    trainer.log({{"reward", reward}});
    for (int epoch = 0; epoch < 4; ++epoch) {
      for (const at::Tensor& rows : torch::randperm(stoker::num_rows(steps)).tensor_split(8)) {
        stoker::Batch batch;
        for (const auto& [name, field] : steps) {
          batch.set(name, field.index_select(0, rows));
        }
        if (!run.should_stop()) {
          run.step(batch);
        }
      }
    }
  }
  run.finish();
  std::cout << "best reward " << trainer.state().best_metric.value_or(NAN) << '\n';
} catch (const stoker::HelpRequested& help) {
  std::cout << help.what();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
