#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tabular/date_text.h"

namespace stoker::tabular {

/// Puts the time of day and the zone that `text` has, in lower case, into `date`, and returns the text around them.
/// Empty where they are malformed.
std::optional<std::string> cut_out_clock(std::string_view text, WrittenDate& date);

}  // namespace stoker::tabular
