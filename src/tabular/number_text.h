#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stoker::tabular {

/// These two remove what they find from the start of `text`.
bool take(std::string_view& text, std::string_view start);
std::string_view take_digits(std::string_view& text);

/// Converts a number as people write it ("1.234,5", "−3", "1 200"), with `decimal_mark`, to the form that `to_double`
/// reads. Returns nothing if it is not a number. Thousands must come in threes, so "1,5" is not a number if the mark is
/// '.'.
std::optional<std::string> plain_number(std::string_view text, char decimal_mark);

/// Accepts either decimal mark.
bool is_written_number(std::string_view text);

/// Parses a plain number. Returns nothing beyond the range of a double.
std::optional<double> to_double(std::string_view plain);

/// Returns nothing unless all of `text` is an integer that fits.
std::optional<int64_t> to_int64(std::string_view text);

/// Removes the zeros of "3.0", which is how a column of integers is saved once it has passed through floats.
std::string_view without_zero_fraction(std::string_view text);

}  // namespace stoker::tabular
