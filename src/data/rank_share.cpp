#include "data/rank_share.h"

#include <utility>

namespace stoker {
namespace {

class TurnLoader final : public DataLoader {
 public:
  TurnLoader(std::shared_ptr<DataLoader> all, int64_t rank, int64_t world_size)
      : all_(std::move(all)), rank_(rank), world_size_(world_size) {}

  BatchReader open(int64_t epoch) override { return own_turns(all_->open(epoch)); }
  BatchReader open_at(int64_t epoch, int64_t batches_done) override {
    return own_turns(all_->open_at(epoch, batches_done * world_size_));
  }

  std::optional<int64_t> num_batches() const override {
    const std::optional<int64_t> all = all_->num_batches();
    return all ? std::optional((*all + world_size_ - 1 - rank_) / world_size_) : std::nullopt;
  }
  std::optional<int64_t> num_samples() const override { return world_size_ == 1 ? all_->num_samples() : std::nullopt; }
  bool is_per_rank() const override { return true; }

 private:
  BatchReader own_turns(BatchReader next) const {
    return [this, next = std::move(next), position = int64_t{0}, has_ended = false]() mutable -> std::optional<Batch> {
      while (!has_ended) {
        std::optional<Batch> batch = next();
        has_ended = !batch;
        if (position++ % world_size_ == rank_) {
          return batch;
        }
      }
      return std::nullopt;
    };
  }

  std::shared_ptr<DataLoader> all_;
  int64_t rank_;
  int64_t world_size_;
};

}  // namespace

std::shared_ptr<DataLoader> take_turns(std::shared_ptr<DataLoader> loader, int64_t rank, int64_t world_size) {
  return std::make_shared<TurnLoader>(std::move(loader), rank, world_size);
}

}  // namespace stoker
