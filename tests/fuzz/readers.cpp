#include "fuzz/readers.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <random>

#include <stoker/io/arrays.h>
#include <stoker/io/safetensors.h>
#include <stoker/nn/exported_model.h>
#include <stoker/nn/summary.h>

#include "checkpoint/manifest.h"
#include "core/json/json_values.h"
#include "core/tensors/tensor_encoding.h"
#include "fuzz/properties.h"
#include "io/torch_files/torch_file.h"
#include "io/torch_files/torch_storages.h"
#include "nn/exported/modes.h"
#include "nn/exported/program.h"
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

bool read_as_exported_model(const std::filesystem::path& path) {
  const auto model = unless_refused([&] { return from_exported(path); });
  require(!model || !summarize(**model).empty(), "modules that can be listed");
  return model.has_value();
}

/// A file of safetensors is counted by its own reader.
bool read_as_numpy_file(const std::filesystem::path& path, std::string_view bytes) {
  const auto arrays = unless_refused([&] { return load_arrays(path, {.logger = Logger(nullptr, LogLevel::Error)}); });
  for (const auto& [name, array] : arrays.value_or(TensorDict())) {
    require(are_identical(array, array.clone()), "values that can be read");
  }
  return arrays.has_value() && bytes[8] != '{';
}

bool read_as_manifest(std::string_view bytes) {
  const auto manifest = unless_refused([&] { return Manifest::parse(bytes); });
  require(!manifest || Manifest::parse(manifest->to_text()).files == manifest->files, "the same manifest");
  return manifest.has_value();
}

}  // namespace

bool prepares_as_exported_graph(std::string_view json) try {
  const exported::Program program({.json = parse_json(json), .constants = {}});
  exported::find_fixed_evaluation(program.graph);
  exported::find_random_evaluation(program.graph);
  return true;
} catch (const std::exception&) {  // `from_exported` turns each into an `Error`.
  return false;
}

int read_as_every_format(std::string_view bytes) {
  const auto path = std::filesystem::temp_directory_path() / ("stoker-fuzz-" + std::to_string(std::random_device()()));
  const ScopeExit remove([&] { std::filesystem::remove(path); });
  std::ofstream(path, std::ios::binary) << bytes;
  // The reader of safetensors comes last, since its check writes the file again.
  const std::array are_read = {read_as_torch_file(path),        read_as_exported_model(path),
                               read_as_numpy_file(path, bytes), prepares_as_exported_graph(bytes),
                               read_as_manifest(bytes),         read_as_safetensors(path, bytes)};
  return static_cast<int>(std::ranges::count(are_read, true));
}

}  // namespace stoker::test

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage): libFuzzer's entry point.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stoker::test::read_as_every_format({reinterpret_cast<const char*>(data), size});
  return 0;
}
