#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <stoker/eval/metric.h>

namespace stoker {

/// Returns the matrix as a card for the report, or an empty text if it has counted nothing. Of many classes, it shows
/// those that are confused most.
std::string render_confusions(const ConfusionMatrix& matrix, std::string_view split, int64_t step);

}  // namespace stoker
