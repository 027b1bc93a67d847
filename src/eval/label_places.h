#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <stoker/core/model_output.h>

namespace stoker {

/// Where one ranking put its labels.
struct LabelPlaces {
  int64_t num_labels = 0;
  /// From 1, and rising. Those of labels that are further down than was asked may be left out.
  std::vector<int64_t> places{};
};

/// For each ranking of `output` that has a label, its labels' places down to `depth`. A label comes after every other
/// item of the same score, and has no place if its score is NaN or -inf. Errors name `metric`.
std::vector<LabelPlaces> find_label_places(const ModelOutput& output, int64_t depth, std::string_view metric);

}  // namespace stoker
