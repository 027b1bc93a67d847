#pragma once

#include <string>
#include <vector>

namespace stoker::test {

/// The steps of the events under `tag` in the files directly in `folder`, in the order they were written.
/// It knows only as much of the format as that takes; tests/interop has the real TensorBoard read them.
std::vector<int64_t> event_steps(const std::string& folder, const std::string& tag);

}  // namespace stoker::test
