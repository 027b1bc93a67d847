#include "fuzz/readers.h"

#include <filesystem>
#include <fstream>
#include <random>

#include <stoker/io/safetensors.h>

#include "checkpoint/manifest.h"
#include "core/tensors/tensor_encoding.h"
#include "fuzz/properties.h"
#include "io/torch_files/torch_file.h"
#include "io/torch_files/torch_storages.h"
#include "runtime/scopes.h"

namespace stoker::test {
namespace {

bool read_as_torch_file(const std::filesystem::path& path) {
  const auto tensors = is_torch_file(path) ? unless_refused([&] { return load_torch_file(path); }) : std::nullopt;
  for (const auto& [name, tensor] : tensors.value_or(TensorDict())) {
    if (tensor.numel() < 1'000'000) {  // An expanded tensor may be far larger than its file.
      require(are_identical(tensor, tensor.clone()), "values that can be read");
    }
  }
  return tensors.has_value();
}

bool read_as_safetensors(const std::filesystem::path& path, std::string_view bytes) {
  const auto file = unless_refused([&] { return load_safetensors(path); });
  if (!file) {
    return false;
  }
  save_safetensors(file->tensors, path, file->metadata);
  const SafetensorsFile again = load_safetensors(path);
  require(again.metadata == file->metadata && again.tensors.size() == file->tensors.size(), "the same entries");
  const auto content = [](const at::Tensor& t) {
    return std::string_view(static_cast<const char*>(t.const_data_ptr()), t.nbytes());
  };
  size_t total = 0;
  for (const auto& [name, tensor] : file->tensors) {
    require(describe(again.tensors[name]) == describe(tensor) && content(again.tensors[name]) == content(tensor),
            "the same tensors");
    total += tensor.nbytes();
  }
  require(total <= bytes.size(), "no more memory than the file has bytes");
  return true;
}

bool read_as_manifest(std::string_view bytes) {
  const auto manifest = unless_refused([&] { return Manifest::parse(bytes); });
  require(!manifest || Manifest::parse(manifest->to_text()).files == manifest->files, "the same manifest");
  return manifest.has_value();
}

}  // namespace

int read_as_every_format(std::string_view bytes) {
  const auto path = std::filesystem::temp_directory_path() / ("stoker-fuzz-" + std::to_string(std::random_device()()));
  const ScopeExit remove([&] { std::filesystem::remove(path); });
  std::ofstream(path, std::ios::binary) << bytes;
  const int as_torch_file = static_cast<int>(read_as_torch_file(path));
  return as_torch_file + static_cast<int>(read_as_safetensors(path, bytes)) + static_cast<int>(read_as_manifest(bytes));
}

}  // namespace stoker::test

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage): libFuzzer's entry point.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stoker::test::read_as_every_format({reinterpret_cast<const char*>(data), size});
  return 0;
}
