// The C++ side of test_tabular.py. Prints columns of FILE as JSON, or an error with exit status 2.
// Usage: FILE [KIND:COLUMN]..., where KIND is text, label, time, float or int. With no column, it lists them.
//        FILE copy OUT writes every column's text to the CSV file OUT.
//        FILE batches [SCHEMA] prints the schema and the rows that the Parquet loader gives.

#include <iostream>
#include <span>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include <stoker/io/schema.h>
#include <stoker/tabular/parquet.h>
#include <stoker/tabular/table.h>
#include <stoker/tabular/write_csv.h>

namespace {

using stoker::tabular::Table;

template <class Number>
nlohmann::json to_list(const at::Tensor& tensor) {
  return std::vector<Number>(tensor.data_ptr<Number>(), tensor.data_ptr<Number>() + tensor.numel());
}

nlohmann::json read_column(const Table& table, const std::string& kind, const std::string& column) {
  if (kind == "text") {
    return table.texts(column);
  }
  if (kind == "label") {
    const std::vector<std::string> names = table.distinct_labels(column);
    return {{"names", names}, {"ids", to_list<int64_t>(table.label_ids(column, names))}};
  }
  if (kind == "time") {
    const stoker::tabular::Times times = table.times(column);
    return {{"order", to_list<int64_t>(times.order)}, {"values", to_list<double>(times.values)}};
  }
  return kind == "int" ? to_list<int64_t>(table.numbers(column, {.dtype = at::kLong}))
                       : to_list<double>(table.numbers(column, {.dtype = at::kDouble}));
}

void print_columns(const std::string& file, std::span<const std::string> requests) {
  stoker::tabular::ReadOptions options;
  for (const std::string& request : requests) {
    options.columns.push_back(request.substr(request.find(':') + 1));
  }
  const Table table = stoker::tabular::read_table(file, options);
  nlohmann::json result = nlohmann::json::array();
  for (size_t i = 0; i < requests.size(); ++i) {
    result.push_back(read_column(table, requests[i].substr(0, requests[i].find(':')), options.columns[i]));
  }
  std::cout << (requests.empty() ? nlohmann::json(table.column_names()) : result) << '\n';
}

void copy_as_csv(const std::string& file, const std::string& copy) {
  const Table table = stoker::tabular::read_table(file);
  std::vector<stoker::tabular::CsvColumn> columns;
  for (const std::string& name : table.column_names()) {
    columns.push_back({name, table.texts(name)});
  }
  stoker::tabular::write_csv(copy, columns, {.for_spreadsheets = false});
}

void print_batches(const std::string& path, const stoker::Schema& given) {
  const auto files = stoker::tabular::parquet_files({path}, given);
  const auto loader = stoker::make_loader(files, {.loader = {.batch_size = 100}});
  const stoker::BatchReader next = loader->open(0);
  nlohmann::json columns = nlohmann::json::object();
  while (const auto batch = next()) {
    for (const stoker::Feature& feature : files->schema) {
      const at::Tensor& values = (*batch)[feature.name];
      for (int64_t row = 0; row < values.size(0); ++row) {
        const at::Tensor items = feature.is_list
                                     ? values[row].slice(0, 0, (*batch)[feature.length_name()][row].item<int64_t>())
                                     : values[row];
        const auto list = items.is_floating_point() ? to_list<double>(items.to(at::kDouble)) : to_list<int64_t>(items);
        columns[feature.name].push_back(feature.is_list ? list : list[0]);
      }
    }
  }
  std::cout << nlohmann::json{{"schema", files->schema.to_json().json()}, {"columns", columns}} << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() == 3 && arguments[1] == "copy") {
    copy_as_csv(arguments[0], arguments[2]);
  } else if (arguments.size() > 1 && arguments[1] == "batches") {
    print_batches(arguments[0], arguments.size() > 2 ? stoker::load_schema(arguments[2]) : stoker::Schema());
  } else {
    const std::string& file = arguments.at(0);
    print_columns(file, std::span(arguments).subspan(1));
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
