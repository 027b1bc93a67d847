#pragma once

#include <cstddef>
#include <vector>

#include "nn/exported/graph.h"

namespace stoker::exported {

/// Returns the values that the node changes in place.
std::vector<ValueId> values_written_by(const Node& node);

/// Knows which of a graph's values may share memory, and until when that memory is changed in place.
class Aliases {
 public:
  explicit Aliases(const Graph& graph);

  /// Values that may share memory have the same base, which is the first of them.
  ValueId base_of(ValueId value) const { return bases_[value]; }
  bool is_written(ValueId value) const { return is_written_from(value, 0); }
  /// `position` counts the nodes as `for_each_node` visits them.
  bool is_written_from(ValueId value, size_t position) const { return written_until_[base_of(value)] > position; }

 private:
  std::vector<ValueId> bases_;
  std::vector<size_t> written_until_;
};

}  // namespace stoker::exported
