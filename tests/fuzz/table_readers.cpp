#include "fuzz/table_readers.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>

#include <stoker/tabular/table.h>
#include <stoker/tabular/write_csv.h>

#include "fuzz/properties.h"
#include "io/files/encoding.h"
#include "runtime/scopes.h"

namespace stoker::test {
namespace {

using tabular::Table;

void check_texts_come_back(const std::vector<std::string>& texts, const std::filesystem::path& path) {
  // A second column keeps a blank text from being a blank row.
  tabular::write_csv(path, {{"row", std::vector<int64_t>(texts.size())}, {"text", texts}}, {.for_spreadsheets = false});
  const Logger silent(nullptr, LogLevel::Error);
  const auto again = tabular::read_table(path, {.delimiter = ',', .header_line = 1, .logger = silent}).texts("text");
  require(std::ranges::equal(again, texts, {}, {}, with_unix_line_ends), "the same texts");
}

/// Adds the column's values to `all_texts`, but for any with a zero byte, which no text file may have.
void check_column(const Table& table, const std::string& name, std::vector<std::string>& all_texts) {
  const auto has_every_row = [&](const auto& read) {
    const std::optional<at::Tensor> values = unless_refused(read);
    require(!values || values->size(0) == table.num_rows(), "a value for each row");
  };
  has_every_row([&] { return table.numbers(name, {.fill_missing = 0}); });
  has_every_row([&] { return table.numbers(name, {.dtype = at::kLong}); });
  has_every_row([&] { return table.times(name).order; });
  if (const auto labels = unless_refused([&] { return table.distinct_labels(name); })) {
    require(table.label_ids(name, *labels).max().item<int64_t>() == std::ssize(*labels) - 1, "a row for each label");
  }
  if (const auto texts = unless_refused([&] { return table.texts(name); })) {
    require(std::ssize(*texts) == table.num_rows() && std::ranges::all_of(*texts, is_utf8), "UTF-8 for each row");
    std::ranges::copy_if(*texts, std::back_inserter(all_texts),
                         [](const std::string& text) { return text.find('\0') == std::string::npos; });
  }
}

}  // namespace

int read_as_every_table(std::string_view bytes) {
  // A few bytes can make many columns, or in Parquet a billion rows.
  constexpr size_t kColumnsChecked = 16;
  constexpr int64_t kRowsChecked = 100'000;
  const auto path =
      std::filesystem::temp_directory_path() / ("stoker-fuzz-table-" + std::to_string(std::random_device()()));
  const ScopeExit remove([&] { std::filesystem::remove(path); });
  std::ofstream(path, std::ios::binary) << bytes;
  int taken = 0;
  std::vector<std::string> texts;
  for (tabular::ReadOptions options : std::initializer_list<tabular::ReadOptions>{
           {}, {.columns = {"text", "label"}}, {.has_header = false, .escape_char = '\\', .json_field = "data"}}) {
    options.logger = Logger(nullptr, LogLevel::Error);
    const std::optional<Table> table = unless_refused([&] { return tabular::read_table(path, options); });
    taken += static_cast<int>(table.has_value());
    if (!table || table->num_rows() > kRowsChecked) {
      continue;
    }
    require(table->row_in_file(table->num_rows() - 1) >= table->num_rows(), "a place for each row");
    std::vector<std::string> names = table->column_names();
    names.resize(std::min(names.size(), kColumnsChecked));
    for (const std::string& name : names) {
      check_column(*table, name, texts);
    }
  }
  if (!texts.empty()) {
    check_texts_come_back(texts, path);
  }
  return taken;
}

}  // namespace stoker::test
