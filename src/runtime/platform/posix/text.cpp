#include "runtime/platform/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <memory>
#include <type_traits>

#include <fmt/format.h>
#include <iconv.h>

#include <stoker/core/error.h>

namespace stoker::platform {
namespace {

constexpr const char* kUtf32 = std::endian::native == std::endian::little ? "UTF-32LE" : "UTF-32BE";

void convert(std::string_view bytes, const char* from, const char* to, std::string* output,
             const std::function<void(size_t position)>& on_invalid) {
  auto* const handle = iconv_open(to, from);
  if (reinterpret_cast<intptr_t>(handle) == -1) {
    throw IoError(fmt::format("this system's iconv cannot convert {} to {}; install its converters", from, to));
  }
  const std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> owner(handle, iconv_close);
  std::string chunk(std::min<size_t>(4 * bytes.size(), 65536), '\0');
  char* next = const_cast<char*>(bytes.data());  // iconv does not write to its input.
  for (size_t left = bytes.size(); left > 0;) {
    char* end = chunk.data();
    size_t room = chunk.size();
    const bool is_invalid = iconv(handle, &next, &left, &end, &room) == SIZE_MAX && errno != E2BIG;
    if (output != nullptr) {
      output->append(chunk.data(), end);
    }
    if (is_invalid) {
      on_invalid(bytes.size() - left);
      ++next;
      --left;
    }
  }
}

}  // namespace

void convert_to_utf8(std::string_view bytes, Encoding from, std::string* output,
                     const std::function<void(size_t position)>& on_invalid) {
  constexpr std::array kNames = {"UTF-8", "UTF-16LE", "UTF-16BE", "CP1252"};
  // From UTF-8 to UTF-8, iconv lets code points pass that Unicode does not have.
  convert(bytes, kNames.at(static_cast<size_t>(from)), output != nullptr ? "UTF-8" : kUtf32, output, on_invalid);
}

std::u32string code_points_of(std::string_view text) {
  std::string wide;
  convert(text, "UTF-8", kUtf32, &wide, [](size_t /*position*/) {});
  std::u32string codes(wide.size() / sizeof(char32_t), U'\0');
  std::memcpy(codes.data(), wide.data(), wide.size());
  return codes;
}

}  // namespace stoker::platform
