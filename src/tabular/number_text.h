#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stoker::tabular {

/// A number as people write it ("1.234,5", "−3", "1 200"), with `decimal_mark`, in the form that `from_chars` reads.
/// Empty where it is not a number. Thousands must come in threes, so "1,5" is no number where the mark is '.'.
std::optional<std::string> plain_number(std::string_view text, char decimal_mark);

/// Of a plain number; empty beyond the range of a double.
std::optional<double> to_double(std::string_view plain);

/// Without the zeros of "3.0", which is how a column of integers is saved once it has passed through floats.
std::string_view without_zero_fraction(std::string_view text);

}  // namespace stoker::tabular
