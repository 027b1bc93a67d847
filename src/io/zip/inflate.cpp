#include "io/zip/inflate.h"

#include <algorithm>
#include <memory>
#include <string>

#include <caffe2/serialize/inline_container.h>

#include <stoker/core/error.h>

// LibTorch has a decompressor, but exports it only as a reader of its own archives. So the stream is shown to that
// reader as such an archive, which spares the core a dependency on zlib.
namespace stoker::zip {
namespace {

/// Takes each field as its value and its width.
std::string packed(std::initializer_list<std::pair<uint64_t, size_t>> fields) {
  std::string bytes;
  for (const auto& [value, width] : fields) {
    bytes.append(reinterpret_cast<const char*>(&value), width);
  }
  return bytes;
}

std::string directory_header(std::string_view name, const Entry& entry) {
  return std::string(kDirectoryHeader) +
         packed({{0, 6}, {entry.method, 2}, {0, 4}, {entry.checksum, 4}, {kSeeExtra64, 4}, {kSeeExtra64, 4}}) +
         packed({{name.size(), 2}, {20, 2}, {0, 2}, {0, 8}, {entry.header_position, 4}}) + std::string(name) +
         packed({{kExtra64, 2}, {16, 2}, {entry.bytes, 8}, {entry.stored_bytes, 8}});
}

/// An archive of the records "version" and "data", whose one long stretch stays in the file.
class WrappedStream final : public caffe2::serialize::ReadAdapterInterface {
 public:
  WrappedStream(InputFile& file, uint64_t position, Entry entry)
      : file_(&file), position_(position), stream_bytes_(entry.stored_bytes) {
    const std::string local_header = std::string(kLocalHeader) + std::string(kLocalHeaderBytes - 4, '\0');
    head_ = local_header + "3";
    entry.header_position = head_.size();
    head_ += local_header;
    tail_ = directory_header("a/version", {.stored_bytes = 1, .bytes = 1}) + directory_header("a/data", entry);
    const uint64_t directory = head_.size() + stream_bytes_;
    const uint64_t end = directory + tail_.size();
    tail_ += std::string(kEnd64) + packed({{44, 8}, {0, 4}, {0, 8}, {2, 8}, {2, 8}, {tail_.size(), 8}, {directory, 8}});
    tail_ += std::string(kEnd64Locator) + packed({{0, 4}, {end, 8}, {1, 4}});
    tail_ += std::string(kEnd) + packed({{0, 4}, {2, 2}, {2, 2}, {kSeeExtra64, 4}, {kSeeExtra64, 4}, {0, 2}});
  }

  size_t size() const override { return head_.size() + stream_bytes_ + tail_.size(); }

  /// It is called from C, so it must not throw.
  size_t read(uint64_t position, void* destination, size_t count, const char* /*what*/) const override try {
    size_t done = 0;
    while (done < count && position + done < size()) {
      done += read_some(position + done, static_cast<char*>(destination) + done, count - done);
    }
    return done;
  } catch (const IoError&) {
    return 0;
  }

 private:
  size_t read_some(uint64_t position, char* destination, size_t count) const {
    if (position < head_.size()) {
      return head_.copy(destination, count, position);
    }
    position -= head_.size();
    if (position >= stream_bytes_) {
      return tail_.copy(destination, count, position - stream_bytes_);
    }
    count = std::min<uint64_t>(count, stream_bytes_ - position);
    file_->seek(position_ + position);
    file_->read(destination, count);
    return count;
  }

  InputFile* file_;
  uint64_t position_;
  uint64_t stream_bytes_;
  std::string head_;
  std::string tail_;
};

}  // namespace

bool inflate(InputFile& file, uint64_t position, const Entry& entry, void* destination) try {
  caffe2::serialize::PyTorchStreamReader reader(std::make_shared<WrappedStream>(file, position, entry));
  return reader.getRecord("data", destination, entry.bytes) == entry.bytes;
} catch (const c10::Error&) {
  return false;
}

}  // namespace stoker::zip
