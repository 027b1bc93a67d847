#include "tabular/savetxt_layout.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "tabular/names.h"
#include "tabular/number_text.h"

namespace stoker::tabular {
namespace {

constexpr std::string_view kDelimiters = "\t,;|";

bool has_any_of(std::string_view text, std::string_view characters) {
  return text.find_first_of(characters) != std::string_view::npos;
}

bool is_numeric(std::string_view field) {
  constexpr std::array<std::string_view, 5> kWords = {"nan", "-nan", "na", "inf", "-inf"};
  field = strip_spaces(field);
  return (is_written_number(field) && !field.starts_with(',') && !field.ends_with(',')) ||
         std::ranges::count(kWords, to_lower(field)) > 0;
}

size_t count_numbers(const Record& row) {
  return static_cast<size_t>(std::ranges::count_if(row.fields, is_numeric));
}

/// In "#,name", the mark is the name of a column. A spreadsheet's error, such as "#N/A", is a value.
bool is_comment_line(const Record& row) {
  constexpr std::array<std::string_view, 7> kErrors = {"#N/A",   "#DIV/0!", "#VALUE!", "#REF!",
                                                       "#NAME?", "#NUM!",   "#NULL!"};
  const std::string_view line = trim(row.text);
  return line.starts_with('#') && !has_any_of(line.substr(1, 1), ",;|") &&
         std::ranges::none_of(kErrors, [&](std::string_view error) { return line.starts_with(error); });
}

/// Returns whether at least half of its values are numbers, and none shows that the row was cut at the wrong delimiter.
bool is_data_row(const Record& row) {
  const auto is_miscut = [](const std::string& field) { return has_any_of(field, kDelimiters) && !is_numeric(field); };
  return !is_comment_line(row) && 2 * count_numbers(row) >= row.width() && std::ranges::none_of(row.fields, is_miscut);
}

/// Holds the first rows of a mostly numeric file, as one dialect splits them.
struct Matrix {
  Dialect dialect{};
  std::vector<Record> rows{};
  size_t width = 0;
  /// These give the first row of numbers with that width, and how many such rows there are.
  size_t first = 0;
  size_t count = 0;
  /// These are the names, and the row that has them.
  std::optional<Record> header{};
  size_t header_row = 0;

  bool has_spaces() const { return dialect.delimiter == ' '; }
  bool fits(const Record& row) const { return row.width() == width && is_data_row(row); }
  std::span<const Record> above() const { return std::span(rows).first(first); }
  std::span<const Record> body() const { return std::span(rows).subspan(first); }
};

std::optional<Matrix> find_matrix(std::vector<Record> rows, Dialect dialect) {
  std::map<size_t, size_t> counts;
  for (const Record& row : rows) {
    if (is_data_row(row)) {
      ++counts[row.width()];
    }
  }
  if (counts.empty()) {
    return std::nullopt;
  }
  const auto [width, count] =
      *std::ranges::max_element(counts, {}, [](const auto& entry) { return std::pair(entry.second, entry.first); });
  Matrix matrix{.dialect = dialect, .rows = std::move(rows), .width = width, .count = count};
  while (!matrix.fits(matrix.rows[matrix.first])) {
    ++matrix.first;
  }
  const auto others = std::ranges::count_if(
      matrix.body(), [&](const Record& row) { return !is_comment_line(row) && !matrix.fits(row); });
  const bool is_table = std::cmp_greater_equal(count, others) && matrix.first < kMostRowsAboveHeader;
  return is_table ? std::optional(std::move(matrix)) : std::nullopt;
}

bool is_among(std::string_view name, const std::vector<std::string>& names) {
  return std::ranges::count(names, folded_name(name), folded_name) > 0;
}

/// Returns the ways to cut a line above the numbers. NumPy writes a header as it is given, with any delimiter.
std::vector<Dialect> header_dialects(const Record& line, const Matrix& matrix) {
  if (!is_comment_line(line) || matrix.width == 1) {
    return {matrix.dialect};
  }
  return {
      {.delimiter = '\t'}, {.delimiter = ','}, {.delimiter = ';'}, matrix.dialect, {.delimiter = ' ', .aligned = true}};
}

/// Returns the line's names, where it has one for each column or is a comment with all those that the caller gave.
std::optional<Record> names_in(const Record& line, const Matrix& matrix, const std::vector<std::string>& wanted) {
  const bool is_comment = is_comment_line(line);
  const std::string_view text = is_comment ? without_comment_mark(line.text) : line.text;
  for (const Dialect& dialect : header_dialects(line, matrix)) {
    Record names;
    if (!CsvScanner(text, dialect, line.place).next(names) || names.fault != QuoteFault::None ||
        (is_comment ? has_only_numbers(names) : is_data_row(names))) {
      continue;
    }
    // The last columns of a row may be empty.
    const bool has_one_each = names.width() >= matrix.width && names.width() <= matrix.rows[matrix.first].fields.size();
    const bool has_wanted = wanted.size() > 1 && std::ranges::all_of(wanted, [&](const std::string& name) {
                              return is_among(name, names.fields);
                            });
    if (has_one_each || (is_comment && has_wanted)) {
      return names;
    }
  }
  return std::nullopt;
}

/// Takes the line that `header_line` names, or else the one with the most of the caller's names, and of those the last.
void find_names(Matrix& matrix, const ReadOptions& options) {
  int64_t most = 0;
  for (size_t i = 0; i < (options.header_line ? std::min<size_t>(matrix.first, 1) : matrix.first); ++i) {
    if (std::optional<Record> names = names_in(matrix.rows[i], matrix, options.columns)) {
      const int64_t named = std::ranges::count_if(
          names->fields, [&](const std::string& name) { return is_among(name, options.columns); });
      if (named >= most) {
        most = named;
        matrix.header = std::move(names);
        matrix.header_row = i;
      }
    }
  }
}

/// Spaces also stand within one value: in "1 234", in "Chapter 7", and in a list of numbers before a tab or a comma.
bool are_spaces_delimiters(const Matrix& matrix, const ReadOptions& options) {
  const auto any_row = [&](const auto& has_it) {
    return std::ranges::any_of(matrix.body(), [&](const Record& row) { return matrix.fits(row) && has_it(row); });
  };
  const bool has_tabs = any_row([](const Record& row) { return has_any_of(trim(row.text), "\t"); });
  const bool has_commas = any_row([](const Record& row) { return has_any_of(row.text, ","); });
  const bool has_plain_names = matrix.header && !has_any_of(matrix.header->text, kDelimiters);
  const bool is_one_name =
      std::ranges::any_of(matrix.above(), [&](const Record& row) { return is_among(row.text, options.columns); });
  if (has_tabs || (has_commas && !has_plain_names) || is_one_name) {
    return false;
  }
  if (matrix.header && is_comment_line(matrix.rows[matrix.header_row])) {
    return true;
  }
  const bool has_only_comments_above = std::ranges::all_of(matrix.above(), is_comment_line);
  return (has_plain_names || (!matrix.header && has_only_comments_above)) && any_row([](const Record& row) {
           return 2 * count_numbers(row) > row.width() && !is_written_number(row.text);
         });
}

/// Returns whether this is a table that the search for a delimited one would get wrong.
bool needs_own_layout(const Matrix& matrix, const ReadOptions& options) {
  if (matrix.has_spaces() && !options.delimiter) {
    return matrix.width > 1 && are_spaces_delimiters(matrix, options);
  }
  // Where the rows start with a text, one that starts with "#" is a row too.
  if (!matrix.has_spaces() && !is_numeric(matrix.rows[matrix.first].fields.front())) {
    return false;
  }
  if (matrix.header) {
    return matrix.has_spaces() || is_comment_line(matrix.rows[matrix.header_row]);
  }
  return std::ranges::all_of(matrix.above(), is_comment_line) && (matrix.width > 1 || matrix.first > 0);
}

std::vector<Dialect> dialects_to_try(std::string_view text, const ReadOptions& options) {
  const Dialect aligned{.delimiter = ' ', .aligned = true};
  if (options.delimiter == ' ') {
    return {{.delimiter = ' '}, aligned};
  }
  std::vector<Dialect> dialects;
  if (trim(text).starts_with('#') || text.find("\n#") != std::string_view::npos) {
    for (const char delimiter :
         options.delimiter ? std::string(1, *options.delimiter) : kNoDelimiter + std::string(kDelimiters)) {
      dialects.push_back({.delimiter = delimiter, .padded = true});
    }
  }
  if (!options.delimiter) {
    dialects.push_back(aligned);
  }
  return dialects;
}

std::optional<Matrix> try_dialect(std::string_view text, Place start, Dialect dialect, const ReadOptions& options) try {
  dialect.escape = options.escape_char;
  std::optional<Matrix> matrix =
      find_matrix(sample_rows(text, dialect, start, options.header_line.value_or(1)), dialect);
  if (matrix && options.has_header) {
    find_names(*matrix, options);
  }
  return matrix && needs_own_layout(*matrix, options) ? matrix : std::nullopt;
} catch (const IoError&) {
  return std::nullopt;  // A long text has more words than a table may have columns.
}

}  // namespace

bool has_only_numbers(const Record& row) {
  return count_numbers(row) == row.count_filled() && std::ranges::any_of(row.fields, is_written_number);
}

std::optional<CsvLayout> find_savetxt_layout(std::string_view text, Place start, const ReadOptions& options) {
  const auto rank = [](const Matrix& matrix) {
    return std::tuple(matrix.width > 1, matrix.header.has_value(), matrix.count);
  };
  std::optional<Matrix> best;
  for (const Dialect& dialect : dialects_to_try(text, options)) {
    if (std::optional<Matrix> matrix = try_dialect(text, start, dialect, options);
        matrix && (!best || rank(*matrix) > rank(*best))) {
      best = std::move(matrix);
    }
  }
  if (!best) {
    return std::nullopt;
  }
  const size_t top = best->header ? best->header_row : best->first;
  const Record& first = best->rows[best->header ? top + 1 : top];
  return CsvLayout{.dialect = best->dialect,
                   .text = text.substr(static_cast<size_t>(first.text.data() - text.data())),
                   .start = first.place,
                   .header = best->header,
                   .has_comments = true,
                   .title = top > 0 ? best->rows.front().text : std::string_view()};
}

}  // namespace stoker::tabular
