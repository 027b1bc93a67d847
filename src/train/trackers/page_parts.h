#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// A run's report and the comparison of runs share these. All escape the texts that they are given.
namespace stoker {

/// Returns the length of the prefix that an evaluation gave `name`, or 0.
size_t evaluation_prefix_length(std::string_view name);
/// A run's totals and speeds are read from a table, and get no chart.
bool is_plotted(std::string_view name);
/// Turns a metric's name into words, as "eval_entity_f1" into "Evaluation entity F1".
std::string readable_title(std::string_view name);
/// Returns the folder's own name, however the path is spelt.
std::string name_of_folder(const std::filesystem::path& folder);

std::string tile(std::string_view label, std::string_view value, std::string_view remark = "");

struct Page {
  std::string title{};
  std::string status{};
  /// This is HTML.
  std::string body{};
  /// These come after the report's own.
  std::string_view style{};
  std::string_view script{};
};

/// Returns a page that needs no other file. It reloads itself while its status is "running".
std::string render_page(const Page& page);

}  // namespace stoker
