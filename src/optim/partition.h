#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include <ATen/core/Tensor.h>

namespace stoker {

/// Says which rank keeps the optimizer state of which part of a parameter, and updates that part. The default gives all
/// of it to the only rank.
struct Partition {
  int64_t ranks = 1;
  /// The parameter is cut evenly along this dimension. If it is unset, `owner` has all of it.
  std::optional<int64_t> dim{};
  int64_t owner = 0;

  /// Returns a view, or an undefined tensor if that rank has no part.
  at::Tensor part_of(const at::Tensor& whole, int64_t rank) const {
    if (!dim) {
      return rank == owner ? whole : at::Tensor();
    }
    const int64_t size = whole.size(*dim);
    return whole.slice(*dim, size * rank / ranks, size * (rank + 1) / ranks);
  }

  /// The cuts depend on the shape alone, so a resumed run makes the same ones whatever was unfrozen when.
  static std::optional<int64_t> dim_to_cut(at::IntArrayRef sizes, int64_t ranks) {
    const auto longest = std::ranges::max_element(sizes);
    if (longest == sizes.end() || *longest < ranks) {
      return std::nullopt;
    }
    return sizes.front() >= 8 * ranks ? 0 : longest - sizes.begin();  // Whole rows need no copy.
  }
};

}  // namespace stoker
