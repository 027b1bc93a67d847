#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/data/dataset.h>

#include "core/messages/range.h"
#include "core/messages/rethrow.h"
#include "data/draws.h"
#include "torch_compat/cpu_tensors.h"

namespace stoker {
namespace {

/// Does `index_select`, whose own cost is most of the time for a small batch.
at::Tensor gather_rows(const at::Tensor& column, std::span<const int64_t> rows) {
  constexpr size_t kMostBytesOnOneThread = size_t{1} << 16U;
  const bool is_plain = column.is_cpu() && is_ordinary_tensor(column) && column.is_contiguous() && !column.is_conj() &&
                        !column.is_quantized();
  const size_t bytes = is_plain ? column.nbytes() / static_cast<size_t>(column.size(0)) : 0;
  const auto is_within = [size = column.size(0)](int64_t row) { return row >= 0 && row < size; };
  if (!is_plain || bytes * rows.size() > kMostBytesOnOneThread || !std::ranges::all_of(rows, is_within)) {
    const at::Tensor indices = empty_cpu_tensor({std::ssize(rows)}, at::kLong);
    std::ranges::copy(rows, indices.mutable_data_ptr<int64_t>());
    return column.index_select(0, indices.to(column.device()));
  }
  at::DimVector shape(column.sizes());
  shape.front() = std::ssize(rows);
  at::Tensor gathered = empty_cpu_tensor(shape, column.scalar_type());
  const auto* source = static_cast<const std::byte*>(column.const_data_ptr());
  for (auto* target = static_cast<std::byte*>(gathered.mutable_data_ptr()); const int64_t row : rows) {
    std::memcpy(std::exchange(target, target + bytes), source + (static_cast<size_t>(row) * bytes), bytes);
  }
  return gathered;
}

class TensorDataset final : public Dataset {
 public:
  explicit TensorDataset(const TensorDict& columns) : size_(num_rows(columns)) {
    if (columns.empty()) {
      throw DataError("tensor_dataset needs at least one column");
    }
    for (const auto& [name, column] : columns) {
      if (!column.defined() || column.dim() == 0 || column.size(0) != size_) {
        throw DataError(fmt::format("tensor_dataset needs the same number of rows in every column, but was given {}",
                                    describe(columns)));
      }
      columns_.set(name, column.detach());
    }
  }

  int64_t size() const override { return size_; }

  Samples fetch(const FetchRequest& request) const override {
    Batch batch;
    for (const auto& [name, column] : columns_) {
      batch.set(name, gather_rows(column, request.indices));
    }
    return batch;
  }

 private:
  TensorDict columns_;
  int64_t size_;
};

class FunctionDataset final : public SampleDataset {
 public:
  FunctionDataset(int64_t size, std::function<Sample(int64_t, Rng&)> get)
      : size_(Range::at_least(0).check("a data set's size", size)), get_(std::move(get)) {}

  int64_t size() const override { return size_; }
  Sample get(int64_t index, Rng& rng) const override { return get_(index, rng); }

 private:
  int64_t size_;
  std::function<Sample(int64_t, Rng&)> get_;
};

}  // namespace

Rng FetchRequest::rng(int64_t index) const {
  return epoch_rng(seed, epoch, Draw::Sample).fork(static_cast<uint64_t>(index));
}

Samples SampleDataset::fetch(const FetchRequest& request) const {
  std::vector<Sample> samples;
  samples.reserve(request.indices.size());
  for (const int64_t index : request.indices) {
    Rng rng = request.rng(index);
    try {
      samples.push_back(get(index, rng));
    } catch (...) {
      rethrow_as<DataError>(fmt::format("reading sample {}", index));
    }
  }
  return samples;
}

std::shared_ptr<Dataset> tensor_dataset(const TensorDict& columns) {
  return std::make_shared<TensorDataset>(columns);
}

std::shared_ptr<Dataset> make_dataset(std::vector<Sample> samples) {
  const int64_t size = std::ssize(samples);
  return make_dataset(size, [samples = std::move(samples)](int64_t index, Rng& /*rng*/) {
    return samples.at(static_cast<size_t>(index));
  });
}

std::shared_ptr<Dataset> make_dataset(int64_t size, std::function<Sample(int64_t, Rng&)> get) {
  return std::make_shared<FunctionDataset>(size, std::move(get));
}

}  // namespace stoker
