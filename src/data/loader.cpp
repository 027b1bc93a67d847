#include <utility>

#include <stoker/core/error.h>
#include <stoker/data/loader.h>

namespace stoker {
namespace {

class FixedLoader final : public DataLoader {
 public:
  explicit FixedLoader(std::vector<Batch> batches) : batches_(std::move(batches)) {}

  BatchReader open(int64_t /*epoch*/) override {
    return [this, next = size_t{0}]() mutable {
      return next < batches_.size() ? std::optional(batches_[next++]) : std::nullopt;
    };
  }
  std::optional<int64_t> num_batches() const override { return std::ssize(batches_); }

 private:
  std::vector<Batch> batches_;
};

}  // namespace

BatchReader DataLoader::open_at(int64_t epoch, int64_t batches_done) {
  BatchReader next = open(epoch);
  for (int64_t i = 0; i < batches_done; ++i) {
    if (!next()) {
      return [] { return std::nullopt; };
    }
  }
  return next;
}

std::shared_ptr<DataLoader> batch_loader(std::vector<Batch> batches) {
  return std::make_shared<FixedLoader>(std::move(batches));
}

int64_t num_examples(DataLoader& loader) {
  if (const std::optional<int64_t> known = loader.num_samples()) {
    return *known;
  }
  const std::optional<int64_t> batches = loader.num_batches();
  if (!batches) {
    throw DataError(
        "num_examples needs a loader of known length, but this one gives neither num_batches nor num_samples");
  }
  int64_t rows = 0;
  const BatchReader next = loader.open(0);
  for (int64_t i = 0; i < *batches; ++i) {
    const std::optional<Batch> batch = next();
    if (!batch) {
      break;
    }
    rows += num_rows(*batch);
  }
  return rows;
}

}  // namespace stoker
