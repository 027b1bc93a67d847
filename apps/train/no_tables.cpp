#include <fmt/format.h>

#include <stoker/core/error.h>

#include "train/tables.h"

namespace app {
namespace {

[[noreturn]] void fail_without_tables(const std::string& path) {
  throw stoker::ArgumentError(
      fmt::format("'{}' is a table, and this build has no stoker::tabular; use .npy, .npz or .safetensors", path));
}

}  // namespace

stoker::TensorDict read_table_fields(const std::string& path, Split /*split*/, const WantedFields& /*wanted*/,
                                     const TrainFlags& /*flags*/, TableLayout& /*layout*/) {
  fail_without_tables(path);
}

void write_prediction_table(const std::string& path, const at::Tensor& /*predictions*/,
                            const std::vector<std::string>& /*class_names*/) {
  fail_without_tables(path);
}

}  // namespace app
