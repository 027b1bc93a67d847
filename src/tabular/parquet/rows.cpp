#include "tabular/parquet/rows.h"

#include <algorithm>

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

namespace stoker::tabular {
namespace {

std::span<const std::byte> bytes_of(const Row& row, size_t feature) {
  const auto& [bytes, offsets] = (*row.block)[feature];
  return std::span(bytes).subspan(offsets[row.index], offsets[row.index + 1] - offsets[row.index]);
}

}  // namespace

Batch batch_of(std::span<const Row> rows, const Catalog& catalog) {
  Batch batch;
  for (size_t i = 0; i < catalog.features().size(); ++i) {
    const size_t item_size = c10::elementSize(catalog.dtype(i));
    std::vector<int64_t> lengths;
    lengths.reserve(rows.size());
    for (const Row& row : rows) {
      lengths.push_back(static_cast<int64_t>(bytes_of(row, i).size() / item_size));
    }
    const int64_t longest = std::ranges::max(lengths);
    const at::Tensor values = at::zeros({std::ssize(rows), longest}, catalog.dtype(i));
    auto* next = static_cast<std::byte*>(values.data_ptr());
    for (const Row& row : rows) {
      std::ranges::copy(bytes_of(row, i), next);
      next += static_cast<size_t>(longest) * item_size;
    }
    const Feature& feature = catalog.features()[i];
    batch.set(feature.name, feature.is_list ? values : values.squeeze(1));
    if (feature.is_list) {
      batch.set(feature.length_name(), at::tensor(lengths, at::kLong));
    }
  }
  return batch;
}

std::vector<Sample> samples_of(std::span<const Row> rows, const Catalog& catalog) {
  std::vector<Sample> samples(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    for (const auto& [name, values] : batch_of(rows.subspan(i, 1), catalog)) {
      samples[i].set(name, values[0]);
    }
  }
  return samples;
}

}  // namespace stoker::tabular
