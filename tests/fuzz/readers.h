#pragma once

#include <string_view>

namespace stoker::test {

/// Offers `bytes` to the readers of weights and of manifests, and returns how many took them. A reader may only refuse
/// with a `stoker::Error`, and what it takes must survive being written and read again; otherwise this throws.
int read_as_every_format(std::string_view bytes);

/// An archive's checksums keep damage from reaching its graph, so this takes the graph alone.
bool prepares_as_exported_graph(std::string_view json);

}  // namespace stoker::test
