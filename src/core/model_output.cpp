#include <cmath>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/model_output.h>

namespace stoker {

double ItemCount::value_or(int64_t rows) const {
  if (tensor_.defined() && tensor_.numel() != 1) {
    throw ModelError(fmt::format("num_items must be one number, but is {}; sum it", describe(tensor_)));
  }
  const double count = tensor_.defined() ? tensor_.item<double>() : number_.value_or(static_cast<double>(rows));
  if (!std::isfinite(count) || count < 0) {
    throw ModelError(fmt::format("num_items must be a count of 0 or more, but is {}", count));
  }
  return count;
}

std::string describe(const ModelOutput& output) {
  TensorDict all;
  const auto add = [&all](std::string name, const at::Tensor& tensor) {
    if (tensor.defined()) {
      all.set(std::move(name), tensor);
    }
  };
  add("loss", output.loss);
  for (const LossTerm& term : output.loss_terms) {
    add("loss_" + term.name, term.loss);
  }
  add("predictions", output.predictions);
  add("prediction_ids", output.prediction_ids);
  add("labels", output.labels);
  for (const auto& [name, tensor] : output.extras) {
    add("extras." + name, tensor);
  }
  for (const auto& [name, tensor] : output.scalars) {
    add("scalars." + name, tensor);
  }
  return all.empty() ? "nothing" : describe(all);
}

}  // namespace stoker
