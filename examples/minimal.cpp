#include <iostream>

#include <torch/torch.h>

#include <stoker/stoker.h>

int main(int argc, char** argv) try {
  stoker::set_seed(0);
  const auto points = torch::randn({2000, 2});
  const auto is_inside = points.norm(2, 1) < 1.2;  // Is the point inside a circle?
  const auto rows = [&](int64_t from, int64_t to) {
    return stoker::tensor_dataset({{"inputs", points.slice(0, from, to)}, {"labels", is_inside.slice(0, from, to)}});
  };
  const torch::nn::Sequential net(torch::nn::Linear(2, 32), torch::nn::ReLU(), torch::nn::Linear(32, 2));

  stoker::Trainer trainer({
      .model = stoker::supervised(net, "cross_entropy"),
      .args = stoker::parse_flags(argc, argv,
                                  {.output_dir = "runs/circle",
                                   .resume_from_checkpoint = "auto",
                                   .learning_rate = 1e-2,
                                   .stop_on_signal = true}),
      .train_dataset = rows(0, 1600),
      .eval_dataset = rows(1600, 2000),
      .metrics = {stoker::accuracy()},
  });
  if (trainer.train().interrupted) {  // After Ctrl-C or a crash, the next start goes on from a checkpoint.
    return 0;
  }
  const stoker::Metrics metrics = trainer.evaluate();
  trainer.save_metrics(metrics);
  std::cout << "accuracy " << metrics.at("eval_accuracy") << '\n';
} catch (const stoker::HelpRequested& help) {
  std::cout << help.what();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
