#include <algorithm>
#include <array>
#include <optional>
#include <system_error>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/io/compressed.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/util/compression.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "io/files/encoding.h"
#include "io/files/file.h"
#include "io/files/size_limits.h"
#include "tabular/arrow_support.h"
#include "tabular/readers.h"

namespace stoker::tabular {
namespace {

struct OtherFormat {
  /// It is in lower case.
  std::string_view start;
  std::string_view refusal;
};

constexpr std::array<OtherFormat, 11> kOtherFormats = {{
    {"pk\x03\x04", "it is a spreadsheet (.xlsx, .ods) or a zip archive; save the sheet as CSV, or unpack the archive"},
    {"\xD0\xCF\x11\xE0", "it is an Excel workbook or another Office file; save the sheet as CSV"},
    {"\xFD\x37zxz", "it is compressed with xz; unpack it first"},
    {"%pdf-", "it is a PDF document, not CSV, JSON Lines or Parquet"},
    {"sqlite format 3", "it is an SQLite database; export the table as CSV"},
    {"arrow1", "it is an Arrow or Feather file; save it as Parquet"},
    {"version https://git-lfs", "it is only a Git LFS pointer; fetch the data with `git lfs pull`"},
    {"<!doctype html", "it is a web page; download the data file itself"},
    {"<html", "it is a web page; download the data file itself"},
    {"<?xml", "it is XML, not CSV, JSON Lines or Parquet"},
    {"{\\rtf", "it is rich text; save it as plain text"},
}};

void refuse_other_formats(std::string_view bytes) {
  const std::string start = to_lower(trim(bytes.substr(0, 64)));
  for (const OtherFormat& format : kOtherFormats) {
    if (start.starts_with(format.start)) {
      throw IoError(std::string(format.refusal));
    }
  }
}

/// Any bytes pass for Windows-1252, but its accents stand among ASCII letters, where other scripts have long runs.
bool is_in_other_code_page(std::string_view bytes) {
  if (bytes.find('\0') != std::string_view::npos || bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF") ||
      is_utf8(bytes)) {
    return false;
  }
  size_t high = 0;
  size_t in_runs = 0;
  size_t run = 0;
  for (const char byte : bytes) {
    run = static_cast<unsigned char>(byte) >= 0x80 ? run + 1 : 0;
    high += static_cast<size_t>(run > 0);
    in_runs += static_cast<size_t>(run >= 4);
  }
  return in_runs * 5 > high;
}

bool is_parquet(std::string_view bytes) {
  // Thrift follows the magic bytes, which tells Parquet from a header that starts with the same letters.
  return bytes.starts_with("PAR1") && bytes.size() > 4 && (bytes[4] == '\x15' || bytes[4] == '\x19');
}

std::optional<arrow::Compression::type> compression_of(std::string_view bytes) {
  if (bytes.starts_with("\x1F\x8B")) {
    return arrow::Compression::GZIP;
  }
  if (bytes.starts_with("\x28\xB5\x2F\xFD")) {
    return arrow::Compression::ZSTD;
  }
  if (bytes.starts_with("BZh") && bytes.size() > 4 && bytes.substr(4).starts_with("1AY&SY")) {
    return arrow::Compression::BZ2;
  }
  return std::nullopt;
}

std::shared_ptr<arrow::io::BufferReader> memory_file(std::string bytes) {
  return std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(std::move(bytes)));
}

std::string decompress(std::string bytes, arrow::Compression::type compression) {
  // Real tables shrink by far less, so a small file cannot fill the memory.
  constexpr uint64_t kMaxRatio = 2000;
  constexpr uint64_t kAlwaysUnpacked = 100'000'000;
  const uint64_t limit = std::min(std::max<uint64_t>(bytes.size() * kMaxRatio, kAlwaysUnpacked), max_data_bytes());
  try {
    const auto codec = value_of(arrow::util::Codec::Create(compression));
    const auto stream = value_of(arrow::io::CompressedInputStream::Make(codec.get(), memory_file(std::move(bytes))));
    std::string plain;
    for (;;) {
      const auto chunk = value_of(stream->Read(int64_t{1024} * 1024));
      if (chunk->size() == 0) {
        return plain;
      }
      plain += std::string_view(*chunk);
      if (plain.size() > limit) {
        throw IoError(fmt::format("it unpacks to more than the limit of {} bytes; unpack or split it first", limit));
      }
    }
  } catch (const IoError&) {
    rethrow_as<IoError>("it is compressed, and cannot be unpacked");
  }
}

}  // namespace

bool is_parquet_on_disk(const std::filesystem::path& path) {
  std::array<char, 5> start{};
  if (!is_file(path)) {
    return false;
  }
  InputFile file(path);
  if (file.size() < start.size()) {
    return false;
  }
  file.read(start.data(), start.size());
  return is_parquet({start.data(), start.size()});
}

Content open_content(const std::filesystem::path& path) {
  // Opening it in place reads only the chosen columns from the disk. A pipe cannot be read twice, so it is read whole.
  if (is_parquet_on_disk(path)) {
    return {.parquet = value_of(arrow::io::ReadableFile::Open(to_utf8(platform::extended(path))))};
  }
  return {.bytes = InputFile(path).read_rest(max_data_bytes())};
}

Content decode_content(Content content) {
  if (content.parquet) {
    return content;
  }
  std::string bytes = std::move(content.bytes);
  if (const auto compression = compression_of(bytes)) {
    bytes = decompress(std::move(bytes), *compression);
  }
  if (is_parquet(bytes) || (bytes.starts_with("PAR1") && bytes.ends_with("PAR1"))) {
    return {.parquet = memory_file(std::move(bytes))};
  }
  refuse_other_formats(bytes);
  const bool is_foreign = is_in_other_code_page(bytes);
  std::string text = decode_text(std::move(bytes));  // Its own refusals say more, so they come first.
  if (is_foreign) {
    throw IoError("its text is not UTF-8, UTF-16 or Windows-1252; save it again as UTF-8");
  }
  return {.bytes = with_unix_line_ends(std::move(text))};
}

bool looks_like_json(std::string_view text, const std::filesystem::path& path) {
  // The bracket alone is not enough, since a header may start with "[id]".
  text = trim(text);
  const std::string_view rest = trim(text.substr(text.empty() ? 0 : 1));
  if ((text.starts_with('{') && (rest.starts_with('"') || rest.starts_with('}'))) ||
      (text.starts_with('[') && (rest.starts_with('{') || rest.starts_with('[') || rest.starts_with(']')))) {
    return true;
  }
  // Broken JSON gets a better message from the JSON reader.
  return to_lower(to_utf8(path.extension())).find("json") != std::string::npos &&
         (text.starts_with('{') || text.starts_with('[') || text.find("\n{") != std::string_view::npos);
}

}  // namespace stoker::tabular
