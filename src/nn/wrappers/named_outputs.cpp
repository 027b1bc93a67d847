#include "nn/wrappers/named_outputs.h"

#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

namespace stoker {

void add_named_output(ModelOutput& output, const std::string& name, const c10::IValue& value) {
  if (name == "num_items" && !value.isNone()) {
    output.num_items = value.isTensor() ? ItemCount(value.toTensor()) : ItemCount(value.toScalar().toDouble());
  } else if (!value.isTensor()) {
    return;
  } else if (name == "loss") {
    output.loss = value.toTensor();
  } else if (name == "logits" || name == "predictions") {
    output.predictions = value.toTensor();
  } else {
    output.extras.set(name, value.toTensor());
  }
}

std::string name_in_tuple(const ModelOutput& so_far, const c10::IValue& value, size_t position) {
  if (position == 0 && value.isTensor() && value.toTensor().dim() == 0) {
    return "loss";
  }
  return so_far.predictions.defined() || !value.isTensor() ? fmt::format("output_{}", position) : "predictions";
}

ModelOutput scored_output(ModelOutput output, std::string_view model, const Batch& batch, const Loss& loss,
                          const SupervisedOptions& options) {
  if (!output.predictions.defined()) {
    throw ModelError(fmt::format("the loss needs predictions, but {} returned {}", model, describe(output)));
  }
  ModelOutput scored = detail::with_loss(output.predictions, batch, loss, options);
  scored.extras = std::move(output.extras);
  return scored;
}

}  // namespace stoker
