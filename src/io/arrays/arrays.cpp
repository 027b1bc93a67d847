#include <algorithm>
#include <functional>
#include <numeric>

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/arrays.h>
#include <stoker/runtime/memory.h>

#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "core/tensors/tensor_encoding.h"
#include "io/arrays/array_file.h"
#include "io/arrays/npy_header.h"
#include "io/safetensors/weight_files.h"
#include "io/zip/zip_reader.h"

namespace stoker {
namespace {

using ReadArray = std::function<at::Tensor(at::ScalarType dtype, at::IntArrayRef shape)>;

bool has_npy_suffix(const std::string& name) {
  // macOS puts a file such as "._x.npy" beside each one on a foreign disk or in a zip archive.
  return to_lower(name).ends_with(".npy") && !name.substr(name.rfind('/') + 1).starts_with("._");
}

void check_fits_in_memory(uint64_t bytes, std::string_view remedy) {
  if (const uint64_t memory = host_memory_bytes(); bytes > memory) {
    throw IoError(
        fmt::format("its {} bytes are more than this machine's memory of {} bytes; {}", bytes, memory, remedy));
  }
}

at::Tensor with_swapped_bytes(const at::Tensor& tensor) {
  check_fits_in_memory(tensor.nbytes(), "save it as little-endian, so that it can be mapped");
  const int64_t width = tensor.element_size() / (tensor.is_complex() ? 2 : 1);
  return tensor.flatten()
      .view(at::kByte)
      .view({-1, width})
      .flip(1)
      .flatten()
      .view(tensor.scalar_type())
      .view(tensor.sizes());
}

/// Throws a `DataError` for an array of anything but numbers.
at::Tensor npy_array(const NpyHeader& header, const ReadArray& read) {
  if (!header.dtype) {
    throw DataError(fmt::format("its dtype, '{}', is not one of plain numbers", shorten(header.descr)));
  }
  std::vector<int64_t> shape = header.shape;
  std::vector<int64_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (header.is_fortran_order) {
    std::ranges::reverse(shape);
    std::ranges::reverse(order);
  }
  const at::Tensor stored = read(*header.dtype, shape);
  return (header.descr.starts_with('>') && stored.numel() > 0 ? with_swapped_bytes(stored) : stored).permute(order);
}

/// Reads the .npy file that has these bytes of `file`.
at::Tensor read_npy(ArrayFile& file, uint64_t position, uint64_t bytes) {
  const NpyHeader header =
      NpyHeader::parse(file.file().read_at(position, std::min(bytes, NpyHeader::kMaxBytes)), bytes);
  return npy_array(header, std::bind_front(&ArrayFile::array_at, &file, position + header.header_bytes));
}

at::Tensor load_npz_entry(ZipReader& zip, const std::string& entry) {
  const uint64_t size = zip.size_of(entry);
  const at::Tensor bytes = at::empty({static_cast<int64_t>(size)}, at::kByte);
  zip.read(entry, bytes.mutable_data_ptr());
  const std::string_view text(static_cast<const char*>(bytes.const_data_ptr()), size);
  const NpyHeader header = NpyHeader::parse(text.substr(0, NpyHeader::kMaxBytes), size);
  return npy_array(header, [&](at::ScalarType dtype, at::IntArrayRef shape) {
    const auto width = static_cast<int64_t>(c10::elementSize(dtype));
    const at::Tensor data =
        bytes.narrow(0, static_cast<int64_t>(header.header_bytes), c10::multiply_integers(shape) * width);
    if (dtype == at::kBool) {
      data.clamp_max_(1);
    }
    return (data.storage_offset() % width == 0 ? data : data.clone()).view(dtype).view(shape);
  });
}

/// Adds the array of one of several .npy files, or warns that it has no numbers.
void add_array(TensorDict& arrays, const std::string& file_name, const std::filesystem::path& container,
               const Logger& logger, const std::function<at::Tensor()>& read) {
  const std::string name = file_name.substr(0, file_name.rfind('.')).substr(file_name.rfind('/') + 1);
  if (arrays.contains(name)) {
    throw IoError(fmt::format("it has two arrays named '{}'", shorten(name)));
  }
  try {
    arrays.set(name, read());
  } catch (const DataError& error) {
    logger.warn(fmt::format("the array '{}' of '{}' is left out: {}", shorten(name), to_utf8(container), error.what()));
  } catch (const std::exception&) {
    rethrow_as<IoError>(fmt::format("the array '{}'", shorten(name)));
  }
}

TensorDict read_npz(const std::filesystem::path& path, const Logger& logger) {
  ZipReader zip(path, Checksums::Verify);
  ArrayFile file(path);
  TensorDict arrays;
  uint64_t loaded_bytes = 0;
  for (const std::string& entry : zip.names()) {
    if (has_npy_suffix(entry)) {
      add_array(arrays, entry, path, logger, [&] {
        const uint64_t bytes = zip.size_of(entry);
        if (const std::optional<uint64_t> position = zip.position_of(entry);
            position && bytes >= ArrayFile::kFewestMappedBytes) {
          return read_npy(file, *position, bytes);
        }
        check_fits_in_memory(loaded_bytes += bytes, "save it with numpy.savez, uncompressed, so that it can be mapped");
        return load_npz_entry(zip, entry);
      });
    }
  }
  return arrays;
}

TensorDict read_npy_folder(const std::filesystem::path& folder, const Logger& logger) {
  TensorDict arrays;
  for (const std::string& name : list_folder(folder)) {
    if (has_npy_suffix(name)) {
      add_array(arrays, name, folder, logger, [&] {
        ArrayFile file(folder / path_from_utf8(name));
        return read_npy(file, 0, file.file().size());
      });
    }
  }
  return arrays;
}

TensorDict read_array_file(const std::filesystem::path& path, const Logger& logger) {
  if (is_zip_file(path)) {
    return read_npz(path, logger);
  }
  ArrayFile file(path);
  const uint64_t bytes = file.file().size();
  const std::string start = file.file().read_at(0, std::min<uint64_t>(bytes, 9));
  if (start.starts_with(NpyHeader::kMagic)) {
    return {{to_utf8(path.stem()), read_npy(file, 0, bytes)}};
  }
  if (!start.ends_with('{')) {
    throw IoError("it is no .npy, .npz or .safetensors file");
  }
  file.file().seek(0);
  const SafetensorsHeader header = read_safetensors_header(file.file());
  const uint64_t data = bytes - (header.entries.empty() ? 0 : header.entries.back().end);
  TensorDict arrays;
  for (const SafetensorsHeader::Entry& entry : header.entries) {
    arrays.set(entry.name, file.array_at(data + entry.begin, entry.dtype, entry.shape));
  }
  return arrays;
}

}  // namespace

TensorDict load_arrays(const std::filesystem::path& path, const ArrayOptions& options) try {
  TensorDict arrays = is_folder(path) ? read_npy_folder(path, options.logger) : read_array_file(path, options.logger);
  if (arrays.empty()) {
    throw IoError("it holds no arrays of numbers, as numpy.save, numpy.savez or safetensors write them");
  }
  return arrays;
} catch (const std::exception&) {
  rethrow_as<IoError>(fmt::format("cannot read '{}'", to_utf8(path)));
}

void save_npy(const at::Tensor& tensor, const std::filesystem::path& path) {
  if (!tensor.defined()) {
    throw ArgumentError(fmt::format("cannot write '{}': the tensor is undefined", to_utf8(path)));
  }
  const at::Tensor plain = as_plain_bytes(tensor.scalar_type() == at::kBFloat16 ? tensor.to(at::kFloat) : tensor);
  const std::string header = NpyHeader::text_for(plain.scalar_type(), plain.sizes().vec());
  AtomicFile file(path);
  file.write(header.data(), header.size());
  file.write(plain.const_data_ptr(), plain.nbytes());
  file.commit();
}

}  // namespace stoker
