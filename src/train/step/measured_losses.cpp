#include "train/step/measured_losses.h"

#include <algorithm>

namespace stoker {
namespace {

std::vector<LossTerm> all_terms(const ModelOutput& output) {
  std::vector<LossTerm> terms = output.loss_terms;
  terms.push_back({.loss = output.loss, .num_items = output.num_items});
  for (const auto& [name, scalar] : output.scalars) {
    terms.push_back({.name = name, .loss = scalar, .weight = 0});
  }
  return terms;
}

int64_t versions_of_terms(const std::vector<LossTerm>& terms) {
  int64_t sum = 0;
  for (const LossTerm& term : terms) {
    for (const at::Tensor& tensor : {term.loss, term.num_items.tensor()}) {
      sum += tensor.defined() && !tensor.is_inference() ? tensor._version() : 0;
    }
  }
  return sum;
}

}  // namespace

MeasuredLosses::MeasuredLosses(const ModelOutput& output, int64_t rows)
    : meter_(LossMeter::of(output, rows)),
      rows_(rows),
      terms_(all_terms(output)),
      versions_(versions_of_terms(terms_)) {}

bool MeasuredLosses::are_those_of(const ModelOutput& output) const {
  const auto are_same = [this](const LossTerm& a, const LossTerm& b) {
    const at::Tensor& count = a.num_items.tensor();
    return a.name == b.name && a.loss.is_same(b.loss) && a.weight == b.weight && count.is_same(b.num_items.tensor()) &&
           (count.defined() || a.num_items.value_or(rows_) == b.num_items.value_or(rows_));
  };
  return std::ranges::equal(terms_, all_terms(output), are_same) && versions_of_terms(terms_) == versions_;
}

}  // namespace stoker
