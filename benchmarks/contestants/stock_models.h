#pragma once

#include <functional>
#include <memory>

#include <torch/nn/modules/container/sequential.h>

#include "job.h"

namespace bench {

/// A workload's model as a LibTorch user would write it, with nothing of Stoker's inside.
struct StockModel {
  std::shared_ptr<torch::nn::Module> module;
  std::function<at::Tensor(const stoker::Batch&)> loss;
  /// Of the next-item model: each row's best scores.
  std::function<at::Tensor(const stoker::Batch&)> best_scores{};
};

torch::nn::Sequential load_mlp(const Job& job);
StockModel load_stock_model(const Job& job);

}  // namespace bench
