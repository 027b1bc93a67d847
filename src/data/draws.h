#pragma once

#include <cstdint>

#include <stoker/runtime/rng.h>

namespace stoker {

/// Each use of the data seed has a generator of its own, so that none shifts another.
/// The numbers are part of every run's data order: never change them.
enum class Draw : uint8_t {
  Order = 1,
  Sample = 2,
  Collate = 3,
  Stream = 4,
  ShuffleBuffer = 5,
  Split = 6,
  InnerDataset = 7
};

inline Rng epoch_rng(int64_t seed, int64_t epoch, Draw draw) {
  return Rng(static_cast<uint64_t>(seed)).fork(static_cast<uint64_t>(draw)).fork(static_cast<uint64_t>(epoch));
}

}  // namespace stoker
