#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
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

/// For files whose lists were padded before they were saved. It is cut from each list that is as long as the items'.
struct SavedPadding {
  size_t item_feature = 0;
  int64_t item_id = 0;
  /// Applies to what is left.
  std::optional<int64_t> max_sequence_length{};
};

/// Each list is padded on the right with 0, beside its lengths.
Batch batch_of(std::span<const Row> rows, const Catalog& catalog, const std::optional<SavedPadding>& padding);
/// For a collator: each list at its own length.
std::vector<Sample> samples_of(std::span<const Row> rows, const Catalog& catalog,
                               const std::optional<SavedPadding>& padding);

}  // namespace stoker::tabular
