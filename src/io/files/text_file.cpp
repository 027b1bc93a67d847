#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/text_file.h>

#include "io/files/encoding.h"
#include "io/files/file.h"
#include "io/files/size_limits.h"

namespace stoker {

std::string read_text_file(const std::filesystem::path& path) {
  return read_text_file(path, max_data_bytes());
}

std::string read_text_file(const std::filesystem::path& path, uint64_t max_bytes) {
  std::string bytes = InputFile(path).read_rest(max_bytes);
  try {
    return with_unix_line_ends(decode_text(std::move(bytes)));
  } catch (const IoError& error) {
    throw IoError(fmt::format("cannot read '{}' as text: {}", to_utf8(path), error.what()));
  }
}

void write_text_file(const std::filesystem::path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text.data(), text.size());
  file.commit();
}

}  // namespace stoker
