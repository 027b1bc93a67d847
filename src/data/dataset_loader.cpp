#include <algorithm>
#include <mutex>
#include <numeric>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/data/loader.h>

#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "data/draws.h"
#include "data/one_by_one.h"
#include "data/prefetcher.h"
#include "data/sample_origin.h"
#include "data/sampler.h"

namespace stoker {
namespace {

int64_t length_of(const Sample& sample, const std::string& length_column_name) {
  if (const at::Tensor length = sample.find(length_column_name); length.defined()) {
    return length.item<int64_t>();
  }
  return sample.contains("input_ids") ? sample["input_ids"].size(0) : num_rows(sample);
}

class DatasetLoader final : public DataLoader, public SampleOrigin {
 public:
  DatasetLoader(std::shared_ptr<const Dataset> dataset, LoaderOptions options)
      : dataset_(std::move(dataset)), options_(std::move(options)), size_(dataset_->size()) {
    if (options_.group_by_length) {
      measure_lengths();
    }
  }

  std::optional<int64_t> num_batches() const override {
    return (own_samples() + options_.batch_size - 1) / options_.batch_size;
  }
  std::optional<int64_t> num_samples() const override { return own_samples(); }
  bool is_per_rank() const override { return options_.world_size > 1; }

  BatchReader open(int64_t epoch) override { return open_at(epoch, 0); }

  BatchReader open_at(int64_t epoch, int64_t batches_done) override {
    const auto order = std::make_shared<std::vector<int64_t>>(epoch_order(size_, epoch, options_, lengths_));
    order->resize(static_cast<size_t>(samples_used()));
    if (const std::scoped_lock lock(mutex_); open_order_.expired()) {
      open_order_ = order;
    }
    // The jobs view `order`, which lives in this source for as long as any worker does.
    JobSource source = [this, epoch, order,
                        next = static_cast<size_t>((batches_done * turn()) + own_start())]() mutable -> BatchJob {
      if (next >= order->size()) {
        return {};
      }
      const FetchRequest request = request_at(*order, next, epoch);
      const Rng rng = epoch_rng(options_.seed, epoch, Draw::Collate).fork(next);
      next += static_cast<size_t>(turn());
      return [this, request, rng] { return make_batch(request, rng); };
    };
    return run_jobs(std::move(source), options_);
  }

  std::string describe_row(int64_t batch, int64_t row) const override {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<const std::vector<int64_t>> order = open_order_.lock();
    const int64_t start = (batch * turn()) + own_start();
    if (!order || start + row >= std::ssize(*order)) {
      return fmt::format("row {} of the epoch's batch {}", row, batch);
    }
    const std::span indices = request_at(*order, static_cast<size_t>(start), 0).indices;
    // A collator may put the samples in another order.
    return options_.collator || row >= std::ssize(indices)
               ? fmt::format("row {} of the batch that was collated from the samples {}", row,
                             shorten(fmt::format("{}", indices)))
               : fmt::format("sample {}", indices[row]);
  }

 private:
  /// These give the number of samples in one global batch, and where this rank's samples begin in it.
  int64_t turn() const { return options_.batch_size * options_.world_size; }
  int64_t own_start() const { return options_.batch_size * options_.rank; }
  int64_t samples_used() const { return options_.drop_last ? size_ - (size_ % turn()) : size_; }
  int64_t own_samples() const {
    return (samples_used() / turn() * options_.batch_size) +
           std::clamp<int64_t>((samples_used() % turn()) - own_start(), 0, options_.batch_size);
  }

  FetchRequest request_at(std::span<const int64_t> order, size_t start, int64_t epoch) const {
    const size_t count = std::min(static_cast<size_t>(options_.batch_size), order.size() - start);
    return {.indices = order.subspan(start, count), .epoch = epoch, .seed = options_.seed};
  }

  Samples fetch(const FetchRequest& request) const {
    try {
      return dataset_->fetch(request);
    } catch (...) {
      if (dynamic_cast<const SampleDataset*>(dataset_.get()) != nullptr) {
        throw;  // It already names the one sample.
      }
      rethrow_as<DataError>(fmt::format("reading the samples {}", request.indices));
    }
  }

  Batch make_batch(const FetchRequest& request, Rng rng) const {
    Samples samples = fetch(request);
    if (auto* stacked = std::get_if<Batch>(&samples); stacked != nullptr && !options_.collator) {
      return std::move(*stacked);
    }
    try {
      return options_.collator(one_by_one(std::move(samples)), rng);
    } catch (...) {
      rethrow_as<DataError>(fmt::format("collating the samples {}", request.indices));
    }
  }

  void measure_lengths() {
    lengths_ = dataset_->lengths();
    if (lengths_.empty()) {
      std::vector<int64_t> all(static_cast<size_t>(size_));
      std::iota(all.begin(), all.end(), 0);
      for (size_t start = 0; start < all.size(); start += static_cast<size_t>(options_.batch_size)) {
        for (const Sample& sample : one_by_one(fetch(request_at(all, start, 0)))) {
          lengths_.push_back(length_of(sample, options_.length_column_name));
        }
      }
    }
    if (std::ssize(lengths_) != size_) {
      throw DataError(fmt::format("group_by_length needs one length a sample, but the data set has {} for {} samples",
                                  lengths_.size(), size_));
    }
  }

  std::shared_ptr<const Dataset> dataset_;
  LoaderOptions options_;
  int64_t size_;
  std::vector<int64_t> lengths_;
  mutable std::mutex mutex_;
  std::weak_ptr<const std::vector<int64_t>> open_order_;  // This is the order of the oldest reader that is still open.
};

}  // namespace

std::shared_ptr<DataLoader> make_loader(std::shared_ptr<const Dataset> dataset, LoaderOptions options) {
  if (!dataset) {
    throw ArgumentError("make_loader was given a null data set");
  }
  validate(options);
  return std::make_shared<DatasetLoader>(std::move(dataset), std::move(options));
}

}  // namespace stoker
