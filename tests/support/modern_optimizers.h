#pragma once

#include <string>
#include <vector>

#include "support/models.h"

namespace stoker::test {

inline std::vector<std::string> modern_optimizers() {
  return {"muon", "schedule_free_adamw", "adafactor", "lion", "adamw_8bit"};
}

/// Twelve steps of a network whose three hidden matrices are large enough for 8-bit state.
inline TrainerConfig wide_config(const std::string& optim, const JsonObject& changes = {}) {
  using torch::nn::Linear;
  using torch::nn::Tanh;
  set_seed(1);
  const torch::nn::Sequential net(Linear(4, 70), Tanh(), Linear(70, 70), Tanh(), Linear(70, 70), Tanh(), Linear(70, 70),
                                  Tanh(), Linear(70, 3));
  TrainingArguments args = quiet_args({{"optim", optim},
                                       {"max_steps", 12},
                                       {"per_device_train_batch_size", 12},
                                       {"learning_rate", optim == "lion" ? 0.003 : 0.01},
                                       {"lr_scheduler_type", "constant_with_warmup"},
                                       {"warmup_steps", 2},
                                       {"weight_decay", 0.1}});
  args.update(changes);
  return {.model = supervised(net, "cross_entropy"),
          .args = args,
          .train_dataset = tensor_dataset(small_data(48)),
          .eval_dataset = tensor_dataset(small_data(8))};
}

/// Counts the bytes that this rank holds.
inline double state_bytes(const Optimizer& optimizer) {
  SavedState state;
  optimizer.save_state(state);
  double bytes = 0;
  for (const auto& [name, tensor] : state.tensors) {
    bytes += static_cast<double>(tensor.storage().nbytes());
  }
  return bytes;
}

}  // namespace stoker::test
