#include <algorithm>
#include <bit>
#include <functional>
#include <set>

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/safetensors.h>
#include <stoker/runtime/memory.h>

#include "core/json/json_values.h"
#include "core/messages/rethrow.h"
#include "io/files/file.h"
#include "io/safetensors/safetensors_header.h"
#include "io/safetensors/weight_files.h"
#include "io/torch_files/torch_file.h"
#include "io/torch_files/torch_storages.h"

namespace stoker {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

/// Recognises the formats that people most often mistake for safetensors.
std::string_view guess_format(uint64_t first_bytes) {
  const std::string_view start(reinterpret_cast<const char*>(&first_bytes), sizeof first_bytes);
  if (start.starts_with("PK\x03\x04")) {
    return "; it looks like a torch.save archive, which load_weights reads";
  }
  return start == "version " ? "; it looks like a Git LFS pointer, so fetch the real file" : "";
}

SafetensorsHeader lay_out(const TensorDict& tensors) {
  // The widest dtypes come first, so that every tensor is aligned for readers that map the file.
  std::vector<TensorDict::Entry> sorted(tensors.begin(), tensors.end());
  for (const auto& [name, tensor] : sorted) {
    if (!tensor.defined()) {
      throw IoError(fmt::format("the tensor '{}' is undefined", name));
    }
  }
  std::ranges::sort(sorted, [](const auto& a, const auto& b) {
    return a.second.itemsize() != b.second.itemsize() ? a.second.itemsize() > b.second.itemsize() : a.first < b.first;
  });
  SafetensorsHeader header;
  uint64_t position = 0;
  for (const auto& [name, tensor] : sorted) {
    const uint64_t end = position + (static_cast<uint64_t>(tensor.numel()) * tensor.itemsize());
    header.entries.push_back(
        {.name = name, .dtype = tensor.scalar_type(), .shape = tensor.sizes().vec(), .begin = position, .end = end});
    position = end;
  }
  return header;
}

/// Gives `take` the bytes of the file, piece by piece.
void serialize(const DeferredTensors& tensors, const std::map<std::string, std::string>& metadata,
               const std::filesystem::path& path, const std::function<void(std::string_view)>& take) {
  SafetensorsHeader header;
  std::string text;
  try {
    header = lay_out(tensors.outlines);
    header.metadata = metadata;
    text = header.to_text();
  } catch (const Error& error) {
    throw IoError(fmt::format("cannot write '{}': {}", to_utf8(path), error.what()));
  }
  const uint64_t length = text.size();
  take({reinterpret_cast<const char*>(&length), sizeof length});
  take(text);
  for (const SafetensorsHeader::Entry& entry : header.entries) {
    const at::Tensor plain = as_plain_bytes(tensors[entry.name]);
    take({static_cast<const char*>(plain.const_data_ptr()), plain.nbytes()});
  }
}

std::string not_safetensors(const std::filesystem::path& path) {
  return fmt::format("'{}' is not a valid safetensors file", to_utf8(path));
}

SafetensorsHeader header_or_fail(InputFile& file, const std::filesystem::path& path) {
  try {
    return read_safetensors_header(file);
  } catch (const Error&) {
    rethrow_as<IoError>(not_safetensors(path));
  }
}

at::Tensor read_entry(InputFile& file, const SafetensorsHeader::Entry& entry) {
  // A bool that is neither 0 nor 1 is undefined behaviour, so those are read as bytes and converted.
  const at::Tensor tensor = at::empty(entry.shape, entry.dtype == at::kBool ? at::kByte : entry.dtype);
  file.read(tensor.mutable_data_ptr(), tensor.nbytes());
  return tensor.to(entry.dtype);
}

SafetensorsFile load_one_file(const std::filesystem::path& path) {
  InputFile file(path);
  if (const uint64_t memory = host_memory_bytes(); file.size() > memory) {
    throw IoError(fmt::format("cannot read '{}': its {} bytes are more than this machine's memory of {} bytes",
                              to_utf8(path), file.size(), memory));
  }
  const SafetensorsHeader header = header_or_fail(file, path);
  TensorDict stored;
  for (const SafetensorsHeader::Entry& entry : header.entries) {
    stored.set(entry.name, read_entry(file, entry));
  }
  try {
    return {.tensors = decode_tensors({std::move(stored), header.metadata}), .metadata = header.metadata};
  } catch (const std::exception&) {
    rethrow_as<IoError>(not_safetensors(path));
  }
}

SafetensorsFile load_shards(const std::filesystem::path& index) {
  std::set<std::string> shards;
  try {
    const JsonObject contents = JsonObject::parse(InputFile(index).read_rest(SafetensorsHeader::kMaxBytes));
    for (const nlohmann::json& shard : member(contents.json(), "weight_map")) {
      if (!is_plain_file_name(*shards.insert(read_json_as<std::string>(shard, "a shard's name")).first)) {
        throw IoError("it lists a shard outside its folder");
      }
    }
  } catch (const Error&) {
    rethrow_as<IoError>(fmt::format("reading '{}'", to_utf8(index)));
  }
  SafetensorsFile whole;
  for (const std::string& shard : shards) {
    SafetensorsFile part = load_one_file(index.parent_path() / shard);
    for (const auto& [name, tensor] : part.tensors) {
      whole.tensors.set(name, tensor);
    }
    whole.metadata.merge(part.metadata);
  }
  return whole;
}

}  // namespace

SafetensorsHeader read_safetensors_header(InputFile& file) {
  uint64_t length = 0;
  const uint64_t file_bytes = file.size();
  if (file_bytes < sizeof length) {
    throw IoError(fmt::format("it has only {} bytes", file_bytes));
  }
  file.read(&length, sizeof length);
  const uint64_t rest = file_bytes - sizeof length;
  if (length > std::min(rest, SafetensorsHeader::kMaxBytes)) {
    throw IoError(fmt::format("it claims a header of {} bytes, but has {} bytes in all, and the limit is {}{}", length,
                              file_bytes, SafetensorsHeader::kMaxBytes, guess_format(length)));
  }
  std::string text(length, '\0');
  file.read(text.data(), text.size());
  return SafetensorsHeader::parse(text, rest - length);
}

SafetensorsFile load_safetensors(const std::filesystem::path& path) {
  if (is_torch_file_name(path) && is_torch_file(path)) {  // Programs read back with this what `save_weights` wrote.
    return {.tensors = load_torch_file(path), .metadata = {{"format", "pt"}}};
  }
  const std::filesystem::path index = std::filesystem::path(path) += kShardIndexSuffix;
  return !path_exists(path) && path_exists(index) ? load_shards(index) : load_one_file(path);
}

void save_safetensors(const TensorDict& tensors, const std::filesystem::path& path,
                      const std::map<std::string, std::string>& metadata) {
  save_deferred({tensors}, path, metadata);
}

DeferredTensors open_safetensors(const std::filesystem::path& path) {
  const auto file = std::make_shared<InputFile>(path);
  const SafetensorsHeader header = header_or_fail(*file, path);
  const uint64_t data_start = file->size() - (header.entries.empty() ? 0 : header.entries.back().end);
  TensorDict outlines;
  std::map<std::string, SafetensorsHeader::Entry> entries;
  for (const SafetensorsHeader::Entry& entry : header.entries) {
    outlines.set(entry.name, tensor_outline(entry.shape, entry.dtype));
    entries.emplace(entry.name, entry);
  }
  return {std::move(outlines), [file, data_start, entries = std::move(entries)](const std::string& name) {
            file->seek(data_start + entries.at(name).begin);
            return read_entry(*file, entries.at(name));
          }};
}

void save_deferred(const DeferredTensors& tensors, const std::filesystem::path& path,
                   const std::map<std::string, std::string>& metadata) {
  AtomicFile file(path);
  serialize(tensors, metadata, path, [&](std::string_view bytes) { file.write(bytes.data(), bytes.size()); });
  file.commit();
}

bool holds_safetensors(const std::filesystem::path& path, const EncodedTensors& contents) try {
  InputFile file(path);
  uint64_t left = file.size();
  bool is_same = true;
  std::string chunk;
  serialize({contents.tensors}, contents.metadata, path, [&](std::string_view bytes) {
    for (; is_same && !bytes.empty(); bytes.remove_prefix(chunk.size())) {
      chunk.resize(std::min<size_t>(bytes.size(), 1U << 18U));
      file.read(chunk.data(), chunk.size());
      left -= chunk.size();
      is_same = bytes.starts_with(chunk);
    }
  });
  return is_same && left == 0;
} catch (const IoError&) {
  return false;
}

EncodedTensors encode_weights(const TensorDict& weights) {
  EncodedTensors encoded = encode_tensors(weights);
  encoded.metadata["format"] = "pt";
  return encoded;
}

}  // namespace stoker
