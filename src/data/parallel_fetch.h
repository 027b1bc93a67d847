#pragma once

namespace stoker {

/// A data set also derives from this if it prepares a batch's samples on LibTorch's threads. A wrapper that fetches
/// them one at a time may then do the same.
class FetchesInParallel {
 public:
  virtual ~FetchesInParallel() = default;
};

}  // namespace stoker
