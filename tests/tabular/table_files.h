#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <stoker/tabular/table.h>

#include "support/testing.h"

namespace stoker::test {

using Texts = std::vector<std::string>;

/// Reads bytes as a file, and keeps the warnings.
class TableFiles : public ::testing::Test {
 protected:
  tabular::Table read(std::string_view bytes, tabular::ReadOptions options = {},
                      const std::string& name = "data.csv") const {
    options.logger = Logger(log_.logger());
    return tabular::read_table(folder_.write(name, bytes), options);
  }

  /// Whether reading throws an `E` that names the file, and has `parts`.
  template <class E = IoError>
  ::testing::AssertionResult is_refused(std::string_view bytes, std::initializer_list<std::string_view> parts,
                                        const tabular::ReadOptions& options = {}) const {
    const auto action = [&] { read(bytes, options); };
    const auto names_file = fails<E>(action, {"data.csv'"});
    return names_file ? fails<E>(action, parts) : names_file;
  }

  static std::string stored(const std::string& name) {
    return read_bytes(source_path("tests/fixtures/tabular/" + name));
  }
  std::string warnings() const { return log_.text(); }

 private:
  TempFolder folder_;
  LogCapture log_;
};

}  // namespace stoker::test
