#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace stoker {

/// A small generator (SplitMix64) that gives the same numbers with every compiler and standard library.
/// It also works with <random>'s distributions, which do not.
class Rng {
 public:
  using result_type = uint64_t;

  explicit Rng(uint64_t seed) : state_(seed) {}
  /// An independent generator for `key`. It leaves this one as it is.
  Rng fork(uint64_t key) const;

  uint64_t operator()();
  static constexpr uint64_t min() { return 0; }
  static constexpr uint64_t max() { return UINT64_MAX; }

  /// From 0 up to, but not including, `bound`.
  int64_t below(int64_t bound);
  /// From 0 up to, but not including, 1.
  double uniform();
  /// With mean 0 and deviation 1.
  double normal();

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (size_t count = items.size(); count > 1; --count) {
      std::swap(items[count - 1], items[static_cast<size_t>(below(static_cast<int64_t>(count)))]);
    }
  }

 private:
  uint64_t state_;
};

}  // namespace stoker
