#include "io/torch_files/torch_archive_file.h"

#include <exception>

#include <caffe2/serialize/inline_container.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "io/files/file.h"

namespace stoker {

TorchArchiveReader::TorchArchiveReader(const std::filesystem::path& path, Checksums checksums) : zip_(path, checksums) {
  if (!zip_.names().empty()) {
    folder_ = zip_.names().front().substr(0, zip_.names().front().find('/') + 1);
  }
  if (has("byteorder") && read("byteorder", /*max_bytes=*/100) != "little") {
    throw IoError("it was saved on a big-endian machine; load it in Python and save it again");
  }
}

std::vector<std::string> TorchArchiveReader::records() const {
  std::vector<std::string> records;
  for (const std::string& name : zip_.names()) {
    if (name.starts_with(folder_)) {
      records.push_back(name.substr(folder_.size()));
    }
  }
  return records;
}

std::string TorchArchiveReader::read(const std::string& record, uint64_t max_bytes) {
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
