#pragma once

#include <cstdint>

namespace stoker {

/// Notices in-place operations on this thread. Version counters miss those made through `.data()`, as in LibTorch's
/// own gradient clipping.
class InPlaceWatch {
 public:
  InPlaceWatch();
  InPlaceWatch(const InPlaceWatch&) = delete;
  InPlaceWatch& operator=(const InPlaceWatch&) = delete;
  ~InPlaceWatch();

  bool saw_any() const;

 private:
  uint64_t handle_;
  uint64_t seen_before_;
};

}  // namespace stoker
