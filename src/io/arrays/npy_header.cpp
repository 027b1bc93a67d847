#include "io/arrays/npy_header.h"

#include <algorithm>
#include <array>
#include <charconv>

#include <c10/util/safe_numerics.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"

namespace stoker {
namespace {

struct NpyDtype {
  std::string_view code;
  c10::ScalarType dtype;
};

constexpr auto kNpyDtypes = std::to_array<NpyDtype>({
    {"b1", at::kBool},
    {"i1", at::kChar},
    {"i2", at::kShort},
    {"i4", at::kInt},
    {"i8", at::kLong},
    {"u1", at::kByte},
    {"u2", at::kUInt16},
    {"u4", at::kUInt32},
    {"u8", at::kUInt64},
    {"f2", at::kHalf},
    {"f4", at::kFloat},
    {"f8", at::kDouble},
    {"c8", at::kComplexFloat},
    {"c16", at::kComplexDouble},
});

void check_npy(bool is_intact) {
  if (!is_intact) {
    throw IoError("its .npy header is damaged");
  }
}

/// The header is a Python dict. Returns what follows the key's colon.
std::string_view after_key(std::string_view dict, std::string_view key) {
  const size_t colon = dict.find(':', dict.find(key));
  check_npy(colon != std::string_view::npos);
  return trim(dict.substr(colon + 1));
}

std::vector<int64_t> read_npy_shape(std::string_view text) {
  constexpr size_t kMaxDimensions = 64;
  check_npy(text.starts_with('(') && text.find(')') != std::string_view::npos);
  std::vector<int64_t> shape;
  for (const std::string& number : split(text.substr(1, text.find(')') - 1), ", L")) {  // Python 2 wrote "3L".
    const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), shape.emplace_back());
    check_npy(error == std::errc() && end == number.data() + number.size() && shape.back() >= 0 &&
              shape.size() <= kMaxDimensions);
  }
  return shape;
}

void check_data_fits(const NpyHeader& header, c10::ScalarType dtype, uint64_t file_bytes) {
  uint64_t bytes = c10::elementSize(dtype);
  for (const int64_t size : header.shape) {
    check_npy(!c10::mul_overflows(bytes, static_cast<uint64_t>(std::max<int64_t>(size, 1)), &bytes) &&
              bytes <= INT64_MAX);
  }
  if (std::ranges::count(header.shape, 0) == 0 && bytes > file_bytes - header.header_bytes) {
    throw IoError(fmt::format("it is cut short: the shape ({}) needs {} bytes, but it has {}",
                              fmt::join(header.shape, ", "), bytes, file_bytes - header.header_bytes));
  }
}

}  // namespace

NpyHeader NpyHeader::parse(std::string_view start, uint64_t file_bytes) {
  check_npy(start.starts_with(kMagic) && start.size() >= 12);
  const size_t width = start[kMagic.size()] == 1 ? 2 : 4;
  const size_t begin = kMagic.size() + 2 + width;
  uint32_t length = 0;
  start.copy(reinterpret_cast<char*>(&length), width, begin - width);
  check_npy(length <= start.size() - begin);
  const std::string_view dict = start.substr(begin, length);

  NpyHeader header{.is_fortran_order = after_key(dict, "fortran_order").starts_with("True"),
                   .header_bytes = begin + length};
  const std::string_view descr = after_key(dict, "descr");
  if (descr.starts_with('[')) {
    header.descr = "structured";
    return header;
  }
  check_npy(descr.size() > 2);
  header.descr = descr.substr(1, descr.find(descr.front(), 1) - 1);
  header.shape = read_npy_shape(after_key(dict, "shape"));
  for (const auto& [code, dtype] : kNpyDtypes) {
    if (std::string_view(header.descr).substr(header.descr.find_first_of("<>|=") == 0 ? 1 : 0) == code) {
      header.dtype = dtype;
      check_data_fits(header, dtype, file_bytes);
    }
  }
  return header;
}

std::string NpyHeader::text_for(c10::ScalarType dtype, const std::vector<int64_t>& shape) {
  constexpr size_t kAlignment = 64;
  const auto known = std::ranges::find(kNpyDtypes, dtype, &NpyDtype::dtype);
  if (known == kNpyDtypes.end()) {
    throw IoError(fmt::format("NumPy has no dtype {}", c10::toString(dtype)));
  }
  std::string dict = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{})}}", known->code,
                                 fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  const std::string start = std::string(kMagic) + '\1' + '\0';
  dict.append(kAlignment - ((start.size() + 2 + dict.size()) % kAlignment), ' ');
  dict.back() = '\n';
  return start + static_cast<char>(dict.size() % 256) + static_cast<char>(dict.size() / 256) + dict;
}

}  // namespace stoker
