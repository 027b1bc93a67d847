#pragma once

#include <memory>

#include <stoker/optim/optimizer.h>

namespace torch::optim {
class Optimizer;
}  // namespace torch::optim

namespace stoker {

/// Any `torch::optim` optimizer. Its groups' present rates become their base rates, and a tied parameter that it lists
/// twice is taken out the second time. L-BFGS is never clipped, since its line search needs the true gradient.
/// Its state goes into checkpoints through its own `save` and `load`.
std::shared_ptr<Optimizer> torch_optimizer(std::shared_ptr<torch::optim::Optimizer> optimizer);

}  // namespace stoker
