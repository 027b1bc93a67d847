#pragma once

namespace stoker::platform {

// These are each system's part of `catch_stop_signals`.
void install_signal_handlers();
void restore_signal_handlers();

/// Records a signal, and may be called from its handler. Returns whether an earlier one came a second or more before.
bool note_stop_signal();

}  // namespace stoker::platform
