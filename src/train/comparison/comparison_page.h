#pragma once

#include <optional>
#include <string>
#include <vector>

#include "train/trackers/run_record.h"

namespace stoker {

struct ComparedRun {
  std::string name{};
  /// This is the address of the run's own report from the page, if it has one.
  std::string link{};
  RunRecord record{};
  /// This is the value of the comparison's metric, if the run has a finite one.
  std::optional<double> result{};
};

struct Comparison {
  std::string title{};
  /// The best comes first.
  std::vector<ComparedRun> runs{};
  std::string metric{};
  bool greater_is_better = false;
  /// Counts the trials of a search that are left off the page, since it would be too long.
  size_t left_out = 0;
};

std::string render_comparison(const Comparison& comparison);

}  // namespace stoker
