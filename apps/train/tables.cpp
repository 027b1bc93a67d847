#include "train/tables.h"

#include <algorithm>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/tabular/table.h>
#include <stoker/tabular/write_csv.h>

#include "common/program.h"
#include "common/words.h"

namespace app {
namespace {

using stoker::DataError;
using stoker::tabular::Table;
using Names = std::vector<std::string>;

Names label_columns_of(const Table& table, const WantedFields& wanted) {
  if (table.has_column(wanted.label_name)) {
    return {wanted.label_name};
  }
  Names usual = table.column_names();
  std::erase_if(usual, [](const std::string& name) { return !is_label_name(lower_case(name)); });
  if (usual.size() > 1) {
    throw DataError(
        fmt::format("the labels may be in any of the columns {}; choose with --label_column", fmt::join(usual, ", ")));
  }
  return usual;
}

/// A row's numbers take the input's shape if they fill it, as the pixels of an image do.
at::Tensor read_input(const Table& table, const Names& columns, const stoker::ExportedInput& input,
                      std::optional<double> fill_missing) {
  at::Tensor matrix = table.matrix(
      columns, {.dtype = at::isFloatingType(input.dtype) ? input.dtype : at::kLong, .fill_missing = fill_missing});
  std::vector<int64_t> shape = input.shape;
  if (shape.empty()) {
    return matrix;
  }
  shape.front() = 1;
  const auto num_dynamic = std::ranges::count(shape, -1);
  const int64_t fixed = std::abs(c10::multiply_integers(shape));
  if (num_dynamic > 1 || (num_dynamic == 0 ? fixed != matrix.size(1) : fixed == 0 || matrix.size(1) % fixed != 0)) {
    throw DataError(fmt::format(
        "the {} columns {} do not fill the model's argument '{}', of the shape [{}]; choose them with --input_columns",
        columns.size(), first_of(columns), input.name, fmt::join(input.shape, ", ")));
  }
  shape.front() = matrix.size(0);
  return matrix.reshape(shape);
}

bool are_numbers(const Names& labels) {
  return std::ranges::all_of(
      labels, [](const std::string& label) { return label.find_first_not_of("0123456789.,-+") == std::string::npos; });
}

at::Tensor read_labels(const Table& table, const Names& columns, Split split, bool are_classes, Names& class_names) {
  if (columns.size() > 1) {
    return table.matrix(columns);
  }
  if (are_classes && class_names.empty() && !are_numbers(table.distinct_labels(columns.front()))) {
    if (split != Split::Train) {
      throw DataError("the labels are words, but neither --train nor a table.json beside --model gives their order");
    }
    class_names = table.distinct_labels(columns.front());
  }
  if (are_classes && !class_names.empty()) {
    return table.label_ids(columns.front(), class_names);
  }
  const at::Tensor numbers = table.numbers(columns.front(), {.dtype = at::kDouble});
  return numbers.to(are_classes && numbers.equal(numbers.round()) ? at::kLong : at::kFloat);
}

/// A single score for two classes is that of the second.
std::string prediction_column(int64_t index, int64_t count, const Names& class_names) {
  if (count == std::ssize(class_names) || (count == 1 && class_names.size() == 2)) {
    return "prediction_" + (count == 1 ? class_names.back() : class_names[static_cast<size_t>(index)]);
  }
  return count == 1 ? "prediction" : fmt::format("prediction_{}", index);
}

}  // namespace

stoker::TensorDict read_table_fields(const std::string& path, Split split, const WantedFields& wanted,
                                     const TrainFlags& flags, TableLayout& layout) {
  const Table table = stoker::tabular::read_table(path, flags.table.read_options(logger_for(flags.args)));
  if (layout.label_columns.empty()) {
    layout.label_columns = label_columns_of(table, wanted);
  }
  const Names& labels = layout.label_columns;
  if (layout.input_columns.empty()) {
    layout.input_columns = table.column_names();
    std::erase_if(layout.input_columns, [&](const std::string& name) {
      return std::ranges::count(labels, lower_case(name), lower_case) > 0;
    });
  }
  stoker::TensorDict fields;
  bool are_classes = flags.classes().has_value() || !layout.class_names.empty();
  Names label_fields = {wanted.label_name};
  for (const stoker::ExportedInput& input : wanted.inputs) {
    if (input.name == wanted.label_name || is_label_name(lower_case(input.name))) {
      label_fields.push_back(input.name);
      are_classes = !at::isFloatingType(input.dtype);
    } else if (fields.empty()) {
      fields.set(input.name, read_input(table, layout.input_columns, input, flags.fill_missing));
    } else {
      throw DataError(fmt::format("a table fills one argument of the model, but that also takes '{}'; use a .npz file",
                                  input.name));
    }
  }
  if (split != Split::Predict && (wanted.needs_labels || label_fields.size() > 1 || !labels.empty())) {
    if (labels.empty()) {
      throw DataError(fmt::format("'{}' has no column of labels; name one of {} with --label_column", path,
                                  first_of(table.column_names())));
    }
    const at::Tensor values = read_labels(table, labels, split, are_classes, layout.class_names);
    std::ranges::for_each(label_fields, [&](const std::string& name) { fields.set(name, values); });
  }
  return fields;
}

void write_prediction_table(const std::string& path, const at::Tensor& predictions, const Names& class_names) {
  constexpr int64_t kMostColumns = 16'000;  // A spreadsheet has few more.
  const at::Tensor rows = predictions.reshape({predictions.size(0), -1});
  if (rows.size(1) > kMostColumns) {
    throw DataError(fmt::format("the predictions are {}, which is too wide for a table; write a .npy file",
                                stoker::describe(predictions)));
  }
  const bool has_classes = !class_names.empty() && rows.size(1) == std::ssize(class_names);
  stoker::tabular::write_csv_in_batches(path, rows.size(0), [&](int64_t begin, int64_t end) {
    const at::Tensor part = rows.slice(0, begin, end).to(at::kFloat);
    std::vector<stoker::tabular::CsvColumn> columns;
    if (has_classes) {
      const at::Tensor best = part.argmax(1);
      Names labels(static_cast<size_t>(end - begin));
      std::ranges::transform(std::span(best.const_data_ptr<int64_t>(), labels.size()), labels.begin(),
                             [&](int64_t index) { return class_names[static_cast<size_t>(index)]; });
      columns.push_back({"label", labels});
    }
    for (int64_t i = 0; i < part.size(1); ++i) {
      const at::Tensor column = part.select(1, i).contiguous();
      columns.push_back({prediction_column(i, part.size(1), class_names),
                         std::vector(column.const_data_ptr<float>(), column.const_data_ptr<float>() + column.numel())});
    }
    return columns;
  });
}

}  // namespace app
