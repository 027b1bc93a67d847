#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <stoker/core/logger.h>
#include <stoker/core/registry.h>
#include <stoker/core/schema.h>
#include <stoker/data/data_source.h>
#include <stoker/data/loader.h>

namespace stoker {

/// Data that stays in files until a loader engine reads it. `tabular::parquet_files` makes one for Parquet.
struct DataFiles {
  /// Files, or folders of them.
  std::vector<std::filesystem::path> paths{};
  /// The columns to read.
  Schema schema{};
  /// Text that changes when the files do. Ranks compare it, and so does a resumed run.
  std::string fingerprint{};
};

struct FileLoaderOptions {
  LoaderOptions loader{};
  /// Keeps only this many of the last items of each list.
  std::optional<int64_t> max_sequence_length{};
  /// The rows that are mixed at a time under `loader.shuffle`. 0 leaves the number to the engine.
  int64_t shuffle_buffer_size = 0;
  /// A name in `loader_registry()`, with the engine's own options.
  Spec engine = "parquet";
  Logger logger{};
};

/// An engine that shares the rows out by `loader.rank` says so through `DataLoader::is_per_rank`.
using LoaderRegistry = Registry<std::shared_ptr<DataLoader>, DataFiles, FileLoaderOptions>;
/// The engines that `data_loader_engine` may name.
LoaderRegistry& loader_registry();

std::shared_ptr<DataLoader> make_loader(const std::shared_ptr<const DataFiles>& files,
                                        const FileLoaderOptions& options = {});

}  // namespace stoker
