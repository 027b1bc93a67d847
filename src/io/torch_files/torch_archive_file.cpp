#include "io/torch_files/torch_archive_file.h"

#include <exception>

#include <caffe2/serialize/inline_container.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "io/files/file.h"

namespace stoker {
namespace {

/// LibTorch's own adapter opens neither long nor Unicode paths on Windows.
class ArchiveSource final : public caffe2::serialize::ReadAdapterInterface {
 public:
  explicit ArchiveSource(const std::filesystem::path& path) : file_(path), size_(file_.size()) {}

  size_t size() const override { return size_; }

  /// It is called from C, so it must not throw.
  size_t read(uint64_t position, void* destination, size_t count, const char* /*what*/) const override try {
    file_.seek(position);
    file_.read(destination, count);
    return count;
  } catch (const IoError&) {
    return 0;
  }

 private:
  mutable InputFile file_;
  uint64_t size_;
};

/// LibTorch's messages go on with advice about its own internals, so only the first sentence is kept.
template <class Action>
auto from_zip(const Action& action) try {
  return action();
} catch (const IoError&) {
  throw;
} catch (const std::exception&) {
  const std::string reason = current_error_message();
  throw IoError(fmt::format("its zip archive is damaged or cut short ({})", reason.substr(0, reason.find(". "))));
}

}  // namespace

TorchArchiveReader::TorchArchiveReader(const std::filesystem::path& path)
    : zip_(from_zip([&] {
        return std::make_unique<caffe2::serialize::PyTorchStreamReader>(std::make_shared<ArchiveSource>(path));
      })) {
  if (has("byteorder") && read("byteorder", /*max_bytes=*/100) != "little") {
    throw IoError("it was saved on a big-endian machine; load it in Python and save it again");
  }
}

TorchArchiveReader::~TorchArchiveReader() = default;

bool TorchArchiveReader::has(const std::string& record) const {
  return from_zip([&] { return zip_->hasRecord(record); });
}

uint64_t TorchArchiveReader::size_of(const std::string& record) const {
  if (!has(record)) {
    throw IoError(fmt::format("its zip archive has no record '{}'", shorten(record)));
  }
  return from_zip([&] { return zip_->getRecordSize(record); });
}

void TorchArchiveReader::read(const std::string& record, void* destination) const {
  if (const uint64_t bytes = size_of(record); bytes > 0) {
    from_zip([&] { return zip_->getRecord(record, destination, bytes); });
  }
}

std::string TorchArchiveReader::read(const std::string& record, uint64_t max_bytes) const {
  if (size_of(record) > max_bytes) {
    throw IoError(fmt::format("its record '{}' is larger than the limit of {} bytes", record, max_bytes));
  }
  std::string bytes(size_of(record), '\0');
  read(record, bytes.data());
  return bytes;
}

void write_torch_archive(const std::filesystem::path& path, const std::function<void(const AddRecord&)>& fill) {
  AtomicFile file(path);
  // The writer is called from C and from a destructor, so a failure is kept from it until it has finished.
  std::exception_ptr failure;
  caffe2::serialize::PyTorchStreamWriter zip([&](const void* bytes, size_t count) {
    try {
      file.write(bytes, failure ? 0 : count);
    } catch (const IoError&) {
      failure = std::current_exception();
    }
    return count;
  });
  fill([&](const std::string& record, std::string_view bytes) { zip.writeRecord(record, bytes.data(), bytes.size()); });
  zip.writeEndOfFile();
  if (failure) {
    std::rethrow_exception(failure);
  }
  file.commit();
}

}  // namespace stoker
