#include <algorithm>

#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/model_output.h>
#include <stoker/data/collator.h>

#include "core/messages/range.h"

namespace stoker {
namespace {

constexpr const char* kMaskName = "attention_mask";

/// Holds one field of every sample.
struct Column {
  std::string name;
  std::vector<at::Tensor> rows;

  /// Requires all rows to have the same shape from `first_dim` on.
  void check_shapes(size_t first_dim, std::string_view advice) const {
    const at::Tensor& first = rows.front();
    for (const at::Tensor& row : rows) {
      if (row.dim() != first.dim() || row.sizes().slice(first_dim) != first.sizes().slice(first_dim)) {
        throw DataError(fmt::format("the field '{}' is {} in one sample and {} in another; {}", name, describe(first),
                                    describe(row), advice));
      }
    }
  }

  at::Tensor stack() const {
    check_shapes(0, "use pad_collator for samples of different lengths, or resize images");
    return at::stack(rows);
  }

  /// Returns no lengths for a column of scalars.
  std::vector<int64_t> lengths() const {
    std::vector<int64_t> result;
    if (rows.front().dim() > 0) {
      check_shapes(1, "only the first dimension is padded");
      for (const at::Tensor& row : rows) {
        result.push_back(row.size(0));
      }
    }
    return result;
  }
};

std::vector<Column> columns_of(const std::vector<Sample>& samples) {
  if (samples.empty()) {
    throw DataError("there are no samples to collate");
  }
  std::vector<Column> columns;
  for (const auto& [name, unused] : samples.front()) {
    Column& column = columns.emplace_back(Column{.name = name, .rows = {}});
    for (const Sample& sample : samples) {
      column.rows.push_back(sample.find(name));
      if (!column.rows.back().defined() || sample.size() != samples.front().size()) {
        throw DataError(fmt::format("samples must have the same fields, all defined, but one is {} and another is {}",
                                    describe(samples.front()), describe(sample)));
      }
    }
  }
  return columns;
}

int64_t padded_width(const std::vector<int64_t>& lengths, const PadOptions& options) {
  const int64_t multiple = options.pad_to_multiple_of.value_or(1);
  return (std::ranges::max(lengths) + multiple - 1) / multiple * multiple;
}

at::Tensor pad(const Column& column, int64_t width, const PadOptions& options) {
  const auto given = options.pad_values.find(column.name);
  const bool holds_labels = column.name.ends_with("labels");
  if (holds_labels && given == options.pad_values.end() &&
      (!column.rows.front().is_signed() || column.rows.front().is_floating_point())) {
    throw DataError(
        fmt::format("'{}' is {}, where -100 cannot mark padding by itself; set its pad_values entry, and the loss's "
                    "ignore_index to match",
                    column.name, describe(column.rows.front())));
  }
  const double usual = holds_labels ? kIgnoreIndex : 0;
  std::vector<int64_t> shape = column.rows.front().sizes().vec();
  shape.front() = width;
  shape.insert(shape.begin(), std::ssize(column.rows));
  const at::Tensor padded =
      at::full(shape, given != options.pad_values.end() ? given->second : usual, column.rows.front().options());
  for (int64_t i = 0; const at::Tensor& row : column.rows) {
    if (row.scalar_type() != padded.scalar_type() && row.numel() > 0) {
      throw DataError(fmt::format("the field '{}' is {} in one sample and {} in another; give them one dtype",
                                  column.name, describe(column.rows.front()), describe(row)));
    }
    const int64_t start = options.padding_side == PaddingSide::Left ? width - row.size(0) : 0;
    padded[i++].narrow(0, start, row.size(0)).copy_(row);
  }
  return padded;
}

at::Tensor attention_mask(const std::vector<int64_t>& lengths, const PadOptions& options) {
  const at::Tensor real = at::arange(padded_width(lengths, options)).lt(at::tensor(lengths).unsqueeze(1)).to(at::kLong);
  return options.padding_side == PaddingSide::Left ? real.flip(1) : real;
}

Batch pad_samples(const std::vector<Sample>& samples, const PadOptions& options) {
  const std::vector<Column> columns = columns_of(samples);
  const auto sequence = std::ranges::find(columns, options.input_name, &Column::name);
  const std::vector<int64_t> sequence_lengths =
      sequence != columns.end() ? sequence->lengths() : std::vector<int64_t>();
  Batch batch;
  for (const Column& column : columns) {
    const std::vector<int64_t> lengths = column.lengths();
    // A vector of fixed size beside the sequence, such as multi-label targets, must not grow to a multiple.
    const bool is_ragged = std::ranges::adjacent_find(lengths, std::not_equal_to()) != lengths.end();
    const bool is_sequence = !lengths.empty() && (is_ragged || lengths == sequence_lengths);
    batch.set(column.name, is_sequence && std::ranges::min(lengths) < padded_width(lengths, options)
                               ? pad(column, padded_width(lengths, options), options)
                               : column.stack());
  }
  if (!sequence_lengths.empty() && !batch.contains(kMaskName)) {
    batch.set(kMaskName, attention_mask(sequence_lengths, options));
  }
  return batch;
}

}  // namespace

Batch Collator::operator()(const std::vector<Sample>& samples, Rng& rng) const {
  return function_ ? function_(samples, rng) : stack_samples(samples);
}

Batch stack_samples(const std::vector<Sample>& samples) {
  Batch batch;
  for (const Column& column : columns_of(samples)) {
    batch.set(column.name, column.stack());
  }
  return batch;
}

Collator pad_collator(PadOptions options) {
  Range::between(1, 1e9).check("pad_to_multiple_of", options.pad_to_multiple_of.value_or(1));
  return [options = std::move(options)](const std::vector<Sample>& samples) { return pad_samples(samples, options); };
}

}  // namespace stoker
