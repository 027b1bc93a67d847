#include "io/zip/zip_reader.h"

#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "io/files/crc32.h"
#include "io/zip/inflate.h"

namespace stoker {
namespace {

void check_zip(bool is_intact) {
  if (!is_intact) {
    throw IoError("its zip archive is damaged or cut short");
  }
}

class ZipFields {
 public:
  explicit ZipFields(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  size_t size() const { return rest_.size(); }

  std::string_view take(uint64_t count) {
    check_zip(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t number(size_t width) {
    uint64_t value = 0;
    take(width).copy(reinterpret_cast<char*>(&value), width);
    return value;
  }

  /// Checks a record's signature, and skips that many bytes after it.
  void begin(std::string_view signature, size_t skipped) {
    check_zip(take(signature.size()) == signature);
    take(skipped);
  }

 private:
  std::string_view rest_;
};

std::string read_zip_directory(InputFile& file) {
  constexpr uint64_t kLocatorBytes = 20;
  constexpr uint64_t kLongestEnd = kLocatorBytes + 22 + 65535;  // The archive may end with a comment.
  const uint64_t tail_bytes = std::min(file.size(), kLongestEnd);
  const std::string tail = file.read_at(file.size() - tail_bytes, tail_bytes);
  const size_t end = tail.rfind(zip::kEnd, tail.size() - std::min<size_t>(tail.size(), 22));
  check_zip(end != std::string::npos);

  std::string record = tail.substr(end);
  const bool is_zip64 = end >= kLocatorBytes && tail.substr(end - kLocatorBytes).starts_with(zip::kEnd64Locator);
  if (is_zip64) {
    ZipFields locator(std::string_view(tail).substr(end - kLocatorBytes));
    locator.begin(zip::kEnd64Locator, 4);
    record = file.read_at(locator.number(8), 56);
  }
  ZipFields fields(record);
  fields.begin(is_zip64 ? zip::kEnd64 : zip::kEnd, is_zip64 ? 36 : 8);
  const uint64_t bytes = fields.number(is_zip64 ? 8 : 4);
  if (bytes > ZipReader::kMaxDirectoryBytes) {
    throw IoError(fmt::format("its zip directory is larger than the limit of {} bytes", ZipReader::kMaxDirectoryBytes));
  }
  return file.read_at(fields.number(is_zip64 ? 8 : 4), bytes);
}

void read_large_sizes(ZipFields extras, zip::Entry& entry) {
  while (extras.size() >= 4) {
    const uint64_t id = extras.number(2);
    ZipFields extra(extras.take(extras.number(2)));
    for (uint64_t* field : {&entry.bytes, &entry.stored_bytes, &entry.header_position}) {
      if (id == zip::kExtra64 && *field == zip::kSeeExtra64) {
        *field = extra.number(8);
      }
    }
  }
}

}  // namespace

bool is_zip_file(const std::filesystem::path& path) {
  InputFile file(path);
  const std::string start = file.read_at(0, std::min<uint64_t>(file.size(), 9));
  // A safetensors file may begin with any four bytes, but its ninth opens the header.
  return start.starts_with(zip::kLocalHeader) && !start.ends_with('{');
}

ZipReader::ZipReader(const std::filesystem::path& path, Checksums checksums) : file_(path), checksums_(checksums) {
  constexpr uint64_t kBestDeflateRatio = 1032;
  const std::string directory = read_zip_directory(file_);
  uint64_t room = file_.size();
  for (ZipFields fields(directory); !fields.empty();) {
    fields.begin(zip::kDirectoryHeader, 4);
    const bool is_encrypted = fields.number(2) % 2 == 1;
    zip::Entry entry{.method = fields.number(2)};
    fields.take(4);
    entry.checksum = fields.number(4);
    entry.stored_bytes = fields.number(4);
    entry.bytes = fields.number(4);
    const uint64_t name_bytes = fields.number(2);
    const uint64_t extra_bytes = fields.number(2);
    const uint64_t comment_bytes = fields.number(2);
    fields.take(8);
    entry.header_position = fields.number(4);
    const std::string name(fields.take(name_bytes));
    read_large_sizes(ZipFields(fields.take(extra_bytes)), entry);
    fields.take(comment_bytes);

    if (is_encrypted || (entry.method != zip::kStored && entry.method != zip::kDeflated)) {
      throw IoError(fmt::format("its entry '{}' is encrypted, or compressed otherwise than by deflate", shorten(name)));
    }
    // Entries that overlap could claim any amount of memory.
    check_zip(entry.stored_bytes <= room);
    room -= entry.stored_bytes;
    check_zip(entry.method == zip::kStored ? entry.bytes == entry.stored_bytes
                                           : entry.bytes / kBestDeflateRatio <= entry.stored_bytes);
    if (!name.ends_with('/') && entries_.insert_or_assign(name, entry).second) {
      names_.push_back(name);
    }
  }
}

const zip::Entry& ZipReader::entry(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    throw IoError(fmt::format("its zip archive has no entry '{}'", shorten(name)));
  }
  return found->second;
}

uint64_t ZipReader::data_position(const zip::Entry& entry) {
  const std::string header = file_.read_at(entry.header_position, zip::kLocalHeaderBytes);
  ZipFields fields(header);
  fields.begin(zip::kLocalHeader, 22);
  const uint64_t name_bytes = fields.number(2);
  const uint64_t position = entry.header_position + header.size() + name_bytes + fields.number(2);
  check_zip(position + entry.stored_bytes <= file_.size());
  return position;
}

std::optional<uint64_t> ZipReader::position_of(const std::string& name) {
  return entry(name).method == zip::kStored ? std::optional(data_position(entry(name))) : std::nullopt;
}

void ZipReader::read(const std::string& name, void* destination) {
  const zip::Entry& found = entry(name);
  if (found.bytes == 0) {
    return;
  }
  const uint64_t position = data_position(found);
  if (found.method == zip::kStored) {
    file_.seek(position);
    file_.read(destination, found.bytes);
  } else {
    check_zip(zip::inflate(file_, position, found, destination));
  }
  // PyTorch writes 0 when it is told to skip the checksums.
  if (checksums_ == Checksums::Verify && found.checksum != 0 &&
      found.checksum != zip_crc32({static_cast<const char*>(destination), found.bytes})) {
    throw IoError(fmt::format("its entry '{}' is damaged, since its checksum does not match", shorten(name)));
  }
}

}  // namespace stoker
