#include "tabular/parquet/listing.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/tabular/parquet.h>

#include "core/messages/text.h"
#include "io/files/file.h"
#include "tabular/readers.h"

namespace stoker::tabular {
namespace {

namespace fs = std::filesystem;

/// Pads each run of digits to one width, so that names sort numerically.
std::string with_padded_numbers(std::string_view name) {
  constexpr std::string_view kDigits = "0123456789";
  std::string padded;
  while (!name.empty()) {
    const bool is_number = kDigits.find(name.front()) != std::string_view::npos;
    const auto run = name.substr(0, is_number ? name.find_first_not_of(kDigits) : name.find_first_of(kDigits));
    padded += is_number ? fmt::format("{:0>20}", run) : std::string(run);
    name.remove_prefix(run.size());
  }
  return padded;
}

/// Hive's files have no extension. One that has it is taken even if damaged, so that its rows are not lost in silence.
bool is_part_of_data(const fs::path& file) {
  const std::string extension = to_lower(to_utf8(file.extension()));
  return extension == ".parquet" || extension == ".parq" || extension == ".pq" || is_parquet_on_disk(file);
}

void collect_parts(const ParquetPath& folder, std::set<fs::path>& visited, std::vector<ParquetPath>& found) {
  std::error_code ignored;
  if (!visited.insert(fs::canonical(platform::extended(folder.path), ignored)).second) {
    return;  // A link has led here again.
  }
  std::vector<std::string> names = list_folder(folder.path);
  std::ranges::stable_sort(names, {}, with_padded_numbers);
  for (const std::string& name : names) {
    ParquetPath entry{.path = folder.path / path_from_utf8(name), .partitions = folder.partitions};
    const size_t equals = name.find('=');
    if (name.starts_with('.') || (name.starts_with('_') && equals == std::string::npos)) {
      continue;
    }
    if (is_folder(entry.path)) {
      if (equals != std::string::npos) {
        entry.partitions[name.substr(0, equals)] = name.substr(equals + 1);
      }
      collect_parts(entry, visited, found);
    } else if (is_part_of_data(entry.path)) {
      found.push_back(std::move(entry));
    }
  }
}

}  // namespace

std::vector<ParquetPath> list_parquet_files(const std::vector<fs::path>& paths) {
  if (paths.empty()) {
    throw ArgumentError("no Parquet file or folder was given");
  }
  std::vector<ParquetPath> found;
  for (const fs::path& path : paths) {
    if (!is_folder(path)) {
      found.push_back({.path = path});
      continue;
    }
    const size_t before = found.size();
    std::set<fs::path> visited;
    collect_parts({.path = path}, visited, found);
    if (found.size() == before) {
      throw IoError(fmt::format("the folder '{}' holds no Parquet files", to_utf8(path)));
    }
  }
  return found;
}

std::vector<fs::path> parquet_paths(const std::vector<fs::path>& paths) {
  std::vector<fs::path> files;
  std::ranges::transform(list_parquet_files(paths), std::back_inserter(files), &ParquetPath::path);
  return files;
}

}  // namespace stoker::tabular
