#include "checkpoint/manifest.h"

#include <algorithm>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/json/json_values.h"
#include "core/messages/range.h"
#include "core/messages/text.h"
#include "io/files/crc32.h"
#include "io/files/file.h"

namespace stoker {
namespace {

using nlohmann::json;

constexpr const char* kOwnChecksum = "manifest_crc32c";

int64_t read_count(const json& object, const char* key, double most = 1e18) {
  return Range::between(0, most).check(key, read_member<int64_t>(object, key));
}

}  // namespace

FileDigest FileDigest::of(const std::filesystem::path& path) {
  InputFile file(path);
  FileDigest digest{.bytes = file.size()};
  std::string chunk;
  for (uint64_t left = digest.bytes; left > 0; left -= chunk.size()) {
    chunk.resize(std::min<uint64_t>(left, 1U << 18U));
    file.read(chunk.data(), chunk.size());
    digest.crc32c = stoker::crc32c(chunk, digest.crc32c);
  }
  return digest;
}

Manifest Manifest::parse(std::string_view text) {
  json root = parse_json(text);
  // The version is read first, since a later format may change everything else.
  const int64_t version = Range::at_least(1).check("format_version", read_member<int64_t>(root, "format_version"));
  if (version > kNewestFormat) {
    throw NewerFormatError(
        fmt::format("it has format version {}, but this release of Stoker reads only up to {}; use a newer one",
                    version, kNewestFormat));
  }
  const int64_t checksum = read_count(root, kOwnChecksum);
  root.erase(kOwnChecksum);
  if (std::cmp_not_equal(checksum, crc32c(dump_json(root)))) {
    throw IoError("its manifest does not match its own checksum");
  }
  Manifest manifest{
      .info = {.total_steps = read_count(root, "total_steps"), .run_index = read_count(root, "run_index")},
      .format_version = version};
  for (const auto& item : member(root, "files").items()) {
    if (!is_plain_file_name(item.key())) {
      throw IoError(fmt::format("its manifest lists '{}', which is not a plain file name", shorten(item.key())));
    }
    manifest.files[item.key()] = {.bytes = static_cast<uint64_t>(read_count(item.value(), "bytes")),
                                  .crc32c = static_cast<uint32_t>(read_count(item.value(), "crc32c", UINT32_MAX))};
  }
  return manifest;
}

std::string Manifest::to_text() const {
  json root = {{"format_version", format_version},
               {"total_steps", info.total_steps},
               {"run_index", info.run_index},
               {"files", json::object()}};
  for (const auto& [name, digest] : files) {
    root["files"][name] = {{"bytes", digest.bytes}, {"crc32c", digest.crc32c}};
  }
  const uint32_t checksum = crc32c(dump_json(root));
  root[kOwnChecksum] = checksum;
  return dump_json(root, 2) + "\n";
}

}  // namespace stoker
