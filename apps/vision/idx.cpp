#include "vision/idx.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <system_error>
#include <vector>

#include <ATen/ops/from_blob.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zlib.h>

#include <stoker/core/error.h>
#include <stoker/runtime/memory.h>

namespace app {
namespace {

namespace fs = std::filesystem;

/// Archives unpack these with a dash or a dot before "idx", and some into a folder of the same name.
fs::path find_file(const fs::path& folder, const std::string& stem, int dimensions) {
  for (const char* separator : {"-", "."}) {
    const std::string name = fmt::format("{}{}idx{}-ubyte", stem, separator, dimensions);
    for (const fs::path& candidate : {folder / name, folder / (name + ".gz"), folder / name / name}) {
      if (std::error_code absent; fs::is_regular_file(candidate, absent)) {
        return candidate;
      }
    }
  }
  throw stoker::IoError(
      fmt::format("'{}' has no class folders, and no {}-idx{}-ubyte, gzipped or not; give --data a folder "
                  "of either, or install dataset-fashion-mnist",
                  folder.string(), stem, dimensions));
}

/// Reads the next `limit` bytes, or as many as there are. It allocates memory only for those that it finds.
std::vector<uint8_t> read_up_to(gzFile file, size_t limit) {
  std::vector<uint8_t> bytes;
  std::array<uint8_t, 1U << 16U> piece{};
  const auto wanted = [&] { return static_cast<unsigned>(std::min(piece.size(), limit - bytes.size())); };
  for (int count = 0; (count = ::gzread(file, piece.data(), wanted())) > 0;) {
    bytes.insert(bytes.end(), piece.begin(), piece.begin() + count);
  }
  int status = Z_OK;
  if (const char* reason = ::gzerror(file, &status); status != Z_OK) {
    throw stoker::IoError(fmt::format("cannot read {}", reason));  // zlib's text begins with the path.
  }
  return bytes;
}

/// The header is two zero bytes, 8 for unsigned bytes, the number of dimensions, and each size in four bytes.
std::vector<int64_t> read_shape(gzFile file, const fs::path& path, uint8_t dimensions) {
  const size_t length = size_t{4} * (1U + dimensions);
  const std::vector<uint8_t> header = read_up_to(file, length);
  const std::array<uint8_t, 4> magic = {0, 0, 8, dimensions};
  if (header.size() < length || !std::equal(magic.begin(), magic.end(), header.begin())) {
    throw stoker::IoError(fmt::format("'{}' is not an IDX file of bytes in {} dimensions", path.string(), dimensions));
  }
  std::vector<int64_t> shape(dimensions);
  for (size_t i = 4; i < length; ++i) {
    shape[(i / 4) - 1] = (shape[(i / 4) - 1] * 256) + header[i];
  }
  return shape;
}

at::Tensor read_idx(const fs::path& path, uint8_t dimensions) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(::gzopen(path.string().c_str(), "rb"), ::gzclose);
  if (!file) {
    throw stoker::IoError(fmt::format("cannot open '{}': {}", path.string(), std::generic_category().message(errno)));
  }
  const std::vector<int64_t> shape = read_shape(file.get(), path, dimensions);
  double product = 1;  // A double cannot overflow here.
  for (const int64_t size : shape) {
    product *= static_cast<double>(size);
  }
  // Reading holds up to three copies of the values.
  const uint64_t limit = stoker::host_memory_bytes() / 3;
  if (product > static_cast<double>(limit)) {
    throw stoker::IoError(fmt::format("'{}' has {} values by its header, but the limit is {}, a third of the memory",
                                      path.string(), fmt::join(shape, " by "), limit));
  }
  const auto expected = static_cast<size_t>(product);
  std::vector<uint8_t> values = read_up_to(file.get(), expected + 1);
  if (values.size() > expected) {
    throw stoker::IoError(
        fmt::format("'{}' has more values than the {} that its header says", path.string(), fmt::join(shape, " by ")));
  }
  if (values.empty() || values.size() < expected) {
    throw stoker::IoError(fmt::format("'{}' has {} values, but its header says {}; it may be cut short or empty",
                                      path.string(), values.size(), fmt::join(shape, " by ")));
  }
  return at::from_blob(values.data(), shape, at::kByte).clone();
}

}  // namespace

stoker::TensorDict read_idx_split(const fs::path& folder, const std::string& split) {
  const at::Tensor images = read_idx(find_file(folder, split + "-images", 3), 3);
  const at::Tensor labels = read_idx(find_file(folder, split + "-labels", 1), 1);
  if (images.size(0) != labels.size(0)) {
    throw stoker::DataError(fmt::format("the {} files in '{}' have {} images, but {} labels", split, folder.string(),
                                        images.size(0), labels.size(0)));
  }
  return {{"images", images}, {"labels", labels.to(at::kLong)}};
}

}  // namespace app
