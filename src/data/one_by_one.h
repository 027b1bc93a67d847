#pragma once

#include <utility>
#include <vector>

#include <stoker/data/dataset.h>

namespace stoker {

/// Returns separate samples, which for a stacked batch are views of its rows.
inline std::vector<Sample> one_by_one(Samples samples) {
  if (auto* list = std::get_if<std::vector<Sample>>(&samples)) {
    return std::move(*list);
  }
  const Batch& stacked = std::get<Batch>(samples);
  std::vector<Sample> rows(static_cast<size_t>(num_rows(stacked)));
  for (const auto& [name, column] : stacked) {
    for (int64_t i = 0; Sample& row : rows) {
      row.set(name, column[i++]);
    }
  }
  return rows;
}

}  // namespace stoker
