#include "eval/scored_batch.h"

#include "core/json/json_values.h"
#include "core/tensors/prefixed_tensors.h"

namespace stoker {

SavedState ScoredBatch::to_message() const {
  const int64_t rows = num_rows(batch);
  TensorDict tensors = {{"loss", output.loss},
                        {"predictions", output.predictions},
                        {"labels", output.labels},
                        {"prediction_ids", output.prediction_ids}};
  add_under("batch/", batch, tensors);
  add_under("extra/", output.extras, tensors);
  add_under("scalar/", output.scalars, tensors);
  nlohmann::json terms = nlohmann::json::array();
  for (const LossTerm& term : output.loss_terms) {
    tensors.set("term/" + term.name, term.loss);
    terms.push_back({{"name", term.name}, {"weight", term.weight}, {"num_items", term.num_items.value_or(rows)}});
  }
  return {.values = JsonObject::from_json({{"num_items", output.num_items.value_or(rows)}, {"terms", terms}}),
          .tensors = tensors};
}

ScoredBatch ScoredBatch::from_message(const SavedState& message) {
  const TensorDict& tensors = message.tensors;
  ScoredBatch scored{.output = {.loss = tensors.find("loss"),
                                .num_items = message.values.get<double>("num_items"),
                                .predictions = tensors.find("predictions"),
                                .labels = tensors.find("labels"),
                                .extras = those_under("extra/", tensors),
                                .prediction_ids = tensors.find("prediction_ids"),
                                .scalars = those_under("scalar/", tensors)},
                     .batch = those_under("batch/", tensors)};
  for (const nlohmann::json& term : member(message.values.json(), "terms")) {
    const auto name = read_member<std::string>(term, "name");
    scored.output.loss_terms.push_back({.name = name,
                                        .loss = tensors.find("term/" + name),
                                        .weight = read_member<double>(term, "weight"),
                                        .num_items = read_member<double>(term, "num_items")});
  }
  return scored;
}

}  // namespace stoker
