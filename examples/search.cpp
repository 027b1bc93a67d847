// This example searches for a small classifier's optimizer, learning rate and width. It prunes the weak trials. Stop it
// and start it again, or start it twice, and it goes on with the same study.

#include <iostream>

#include <torch/torch.h>

#include <stoker/stoker.h>

int main(int argc, char** argv) try {
  const auto args = stoker::parse_flags(argc, argv,
                                        {.output_dir = "runs/search",
                                         .num_train_epochs = 9,
                                         .per_device_train_batch_size = 32,
                                         .per_device_eval_batch_size = 400,
                                         .disable_tqdm = true,
                                         .eval_strategy = stoker::IntervalStrategy::Epoch,
                                         .stop_on_signal = true});
  stoker::set_seed(0);
  const auto points = torch::randn({2000, 2});
  const auto is_in_ring = (points.norm(2, 1) - 1.2).abs() < 0.4;
  const auto rows = [&](int64_t from, int64_t to) {
    return stoker::tensor_dataset({{"inputs", points.slice(0, from, to)}, {"labels", is_in_ring.slice(0, from, to)}});
  };

  const auto make_trainer = [&](stoker::Trial& trial) {
    using torch::nn::Linear;
    using torch::nn::ReLU;
    stoker::set_seed(trial.args().seed);
    const auto width = trial.get<int64_t>("width");
    const torch::nn::Sequential net(Linear(2, width), ReLU(), Linear(width, width), ReLU(), Linear(width, 2));
    return std::make_unique<stoker::Trainer>(stoker::TrainerConfig{.model = stoker::supervised(net, "cross_entropy"),
                                                                   .args = trial.args(),
                                                                   .train_dataset = rows(0, 1600),
                                                                   .eval_dataset = rows(1600, 2000),
                                                                   .metrics = {stoker::accuracy()}});
  };
  const stoker::SearchResult result =
      stoker::hyperparameter_search(make_trainer, {.args = args,
                                                   .space = {{"learning_rate", stoker::FloatRange{1e-4, 1, true}},
                                                             {"optim", stoker::Choices{"adamw", "muon", "lion"}},
                                                             {"width", stoker::IntRange{4, 64, true}}},
                                                   .n_trials = 20,
                                                   .pruning = stoker::SuccessiveHalving()});
  if (result.best) {
    std::cout << "best " << result.best->values.dump() << '\n';
  }
} catch (const stoker::HelpRequested& help) {
  std::cout << help.what();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
