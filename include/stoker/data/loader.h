#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <stoker/data/collator.h>
#include <stoker/data/dataset.h>
#include <stoker/data/stream.h>

namespace stoker {

/// Gives the next batch, or nothing at the end. Destroying it joins its workers.
using BatchReader = std::function<std::optional<Batch>()>;

/// Batches, one epoch at a time.
class DataLoader {
 public:
  virtual ~DataLoader() = default;

  /// The reader must not outlive the loader.
  virtual BatchReader open(int64_t epoch) = 0;
  /// For a resumed run: the same, without the first `batches_done` batches. The default reads and drops them.
  virtual BatchReader open_at(int64_t epoch, int64_t batches_done);
  /// In one epoch, where that is known.
  virtual std::optional<int64_t> num_batches() const { return std::nullopt; }
  /// In one epoch, where that is known without reading the batches.
  virtual std::optional<int64_t> num_samples() const { return std::nullopt; }
  /// Whether these are this rank's batches alone. Otherwise every rank reads them all, and keeps its turn of them.
  virtual bool is_per_rank() const { return false; }
};

struct LoaderOptions {
  int64_t batch_size = 8;
  /// Of a data set's indices. Wrap a stream in `shuffled` instead.
  bool shuffle = false;
  int64_t seed = 0;
  bool drop_last = false;
  bool group_by_length = false;
  /// The field that holds a sample's length. Without it, the length is that of "input_ids" or of the first field.
  std::string length_column_name = "length";
  Collator collator{};
  /// The batches are the same, in the same order, with any number.
  int64_t num_workers = 0;
  int64_t prefetch_factor = 2;
  /// The ranks take the batches in turn, and `drop_last` leaves out a last turn that is not full.
  int64_t rank = 0;
  int64_t world_size = 1;
};

std::shared_ptr<DataLoader> make_loader(std::shared_ptr<const Dataset> dataset, LoaderOptions options = {});
std::shared_ptr<DataLoader> make_loader(std::shared_ptr<const Stream> stream, LoaderOptions options = {});
/// Ready batches, in the same order at every epoch. For single samples, see `make_dataset`.
std::shared_ptr<DataLoader> batch_loader(std::vector<Batch> batches);

/// The samples in one epoch. Reads through an epoch where the loader knows only its batches, and throws where it knows
/// neither.
int64_t num_examples(DataLoader& loader);

}  // namespace stoker
