#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <c10/core/ScalarType.h>

namespace stoker {

/// Represents the start of a .npy file. Errors give the reason, but no file name.
struct NpyHeader {
  static constexpr std::string_view kMagic = "\x93NUMPY";
  /// This is the most that the format's first version can hold. Only structured dtypes need more.
  static constexpr uint64_t kMaxBytes = 65'545;

  /// `start` is the file's first `kMaxBytes`, or all of a shorter one. The data must fit into `file_bytes`.
  static NpyHeader parse(std::string_view start, uint64_t file_bytes);
  /// Returns the header of a little-endian array in C order.
  static std::string text_for(c10::ScalarType dtype, const std::vector<int64_t>& shape);

  /// This is NumPy's name for the dtype, such as "<f4".
  std::string descr{};
  /// This is unset for an array of anything but numbers.
  std::optional<c10::ScalarType> dtype{};
  bool is_fortran_order = false;
  std::vector<int64_t> shape{};
  uint64_t header_bytes = 0;
};

}  // namespace stoker
