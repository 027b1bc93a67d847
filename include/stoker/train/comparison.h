#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <stoker/core/logger.h>

namespace stoker {

struct ComparisonOptions {
  /// The runs are ranked by this. If it is unset, it is the metric that the search or the runs watched, or a loss.
  std::optional<std::string> metric{};
  /// If this is unset, the runs or the metric's name decide.
  std::optional<bool> greater_is_better{};
  Logger logger = Logger();
};

/// Writes one offline HTML page with the curves, results and differing settings of up to 1,000 runs. Each of `folders`
/// is a run's `output_dir`, or holds several, as a search's does.
void write_comparison(const std::vector<std::filesystem::path>& folders, const std::filesystem::path& page,
                      const ComparisonOptions& options = {});

}  // namespace stoker
