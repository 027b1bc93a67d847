#include "tabular/parquet/rows.h"

#include <algorithm>
#include <cstring>

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

namespace stoker::tabular {
namespace {

std::span<const std::byte> bytes_of(const Row& row, size_t feature) {
  const auto& [bytes, offsets] = (*row.block)[feature];
  return std::span(bytes).subspan(offsets[row.index], offsets[row.index + 1] - offsets[row.index]);
}

std::span<const std::byte> unpadded_bytes(const Row& row, size_t feature, size_t item_size,
                                          const SavedPadding& padding) {
  std::span<const std::byte> items = bytes_of(row, padding.item_feature);
  std::span<const std::byte> own = bytes_of(row, feature);
  const auto is_padding = [&](std::span<const std::byte> id) {
    return std::memcmp(id.data(), &padding.item_id, sizeof(int64_t)) == 0;
  };
  if (own.size() / item_size == items.size() / sizeof(int64_t)) {
    for (; !items.empty() && is_padding(items); items = items.subspan(sizeof(int64_t))) {
      own = own.subspan(item_size);
    }
    for (; !items.empty() && is_padding(items.last(sizeof(int64_t)));
         items = items.first(items.size() - sizeof(int64_t))) {
      own = own.first(own.size() - item_size);
    }
  }
  const auto most = static_cast<size_t>(padding.max_sequence_length.value_or(INT64_MAX));
  return own.last(std::min(own.size() / item_size, most) * item_size);
}

}  // namespace

Batch batch_of(std::span<const Row> rows, const Catalog& catalog, const std::optional<SavedPadding>& padding) {
  Batch batch;
  for (size_t i = 0; i < catalog.features().size(); ++i) {
    const size_t item_size = c10::elementSize(catalog.dtype(i));
    const Feature& feature = catalog.features()[i];
    const auto values_of = [&](const Row& row) {
      return padding && feature.is_list ? unpadded_bytes(row, i, item_size, *padding) : bytes_of(row, i);
    };
    std::vector<int64_t> lengths;
    lengths.reserve(rows.size());
    for (const Row& row : rows) {
      lengths.push_back(static_cast<int64_t>(values_of(row).size() / item_size));
    }
    const int64_t longest = std::ranges::max(lengths);
    const at::Tensor values = at::zeros({std::ssize(rows), longest}, catalog.dtype(i));
    auto* next = static_cast<std::byte*>(values.data_ptr());
    for (const Row& row : rows) {
      std::ranges::copy(values_of(row), next);
      next += static_cast<size_t>(longest) * item_size;
    }
    batch.set(feature.name, feature.is_list ? values : values.squeeze(1));
    if (feature.is_list) {
      batch.set(feature.length_name(), at::tensor(lengths, at::kLong));
    }
  }
  return batch;
}

std::vector<Sample> samples_of(std::span<const Row> rows, const Catalog& catalog,
                               const std::optional<SavedPadding>& padding) {
  std::vector<Sample> samples(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    for (const auto& [name, values] : batch_of(rows.subspan(i, 1), catalog, padding)) {
      samples[i].set(name, values[0]);
    }
  }
  return samples;
}

}  // namespace stoker::tabular
