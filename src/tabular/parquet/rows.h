#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <stoker/core/tensor_dict.h>

#include "tabular/parquet/catalog.h"

namespace stoker::tabular {

/// One feature of some rows, checked and in its dtype.
struct FeatureValues {
  std::vector<std::byte> bytes{};
  /// Where each row's bytes begin, and then the end.
  std::vector<size_t> offsets{0};
};

/// One row of a block, which lives for as long as any of its rows do.
struct Row {
  std::shared_ptr<const std::vector<FeatureValues>> block{};
  size_t index = 0;
};

/// Each list is padded on the right with 0, beside its lengths.
Batch batch_of(std::span<const Row> rows, const Catalog& catalog);
/// For a collator: each list at its own length.
std::vector<Sample> samples_of(std::span<const Row> rows, const Catalog& catalog);

}  // namespace stoker::tabular
