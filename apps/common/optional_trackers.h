#pragma once

namespace app {

/// Registers the trackers of the optional components that this build has.
void register_optional_trackers();

}  // namespace app
