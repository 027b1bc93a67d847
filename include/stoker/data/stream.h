#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include <stoker/core/tensor_dict.h>
#include <stoker/runtime/rng.h>

namespace stoker {

/// Gives the next sample, or nothing at the end. It is called by one thread at a time.
using SampleReader = std::function<std::optional<Sample>()>;

struct StreamPass {
  int64_t epoch = 0;
  /// Fixed by the seed and the epoch alone.
  Rng rng{0};
};

/// Samples that can only be read in order, and whose number is not known.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Starts a pass from the first sample.
  virtual SampleReader open(const StreamPass& pass) const = 0;
};

std::shared_ptr<Stream> make_stream(std::function<SampleReader(const StreamPass& pass)> open);

/// Holds `buffer_size` samples of `stream`, and gives one of them at random for each that it reads.
std::shared_ptr<Stream> shuffled(std::shared_ptr<const Stream> stream, int64_t buffer_size);

}  // namespace stoker
