#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/text_file.h>

#include "io/encoding.h"
#include "io/file.h"

namespace stoker {

std::string read_text_file(const std::filesystem::path& path) {
  const std::string bytes = InputFile(path).read_rest();
  try {
    return with_unix_line_ends(decode_text(bytes));
  } catch (const IoError& error) {
    throw IoError(fmt::format("cannot read '{}' as text: {}", path.string(), error.what()));
  }
}

void write_text_file(const std::filesystem::path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text.data(), text.size());
  file.commit();
}

}  // namespace stoker
