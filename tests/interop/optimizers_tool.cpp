// The C++ side of test_optimizers.py: OPTIM IN OUT. IN has the weights as "NAME", and each step's gradients as
// "NAME.grad", stacked.

#include <iostream>

#include <stoker/core/error.h>
#include <stoker/io/safetensors.h>
#include <stoker/optim/optimizer_registry.h>

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  const stoker::TensorDict given = stoker::load_safetensors(words.at(2)).tensors;
  stoker::TensorDict weights;
  for (const auto& [name, tensor] : given) {
    if (given.contains(name + ".grad")) {
      weights.set(name, tensor.clone().requires_grad_());
    }
  }
  const auto optimizer = stoker::get_optimizer(words.at(1), {{.parameters = weights.tensors()}}, {.weight_decay = 0.1});
  const at::Tensor& factors = given["lr_factors"];
  for (int64_t step = 0; step < factors.size(0); ++step) {
    optimizer->set_lr_factor(factors[step].item<double>());
    optimizer->set_training(true);
    for (const auto& [name, weight] : weights) {  // The gradient depends on where it is taken.
      weight.mutable_grad() = given[name + ".grad"][step] + weight.detach();
    }
    optimizer->step({.max_grad_norm = 50});
    optimizer->set_training(false);
  }
  stoker::save_safetensors(weights, words.at(3));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
