#pragma once

#include <filesystem>
#include <functional>

namespace stoker {

// Whenever the process dies, a folder that these functions handle is either whole or absent under its name.

/// Lets `fill` write a hidden folder, and only then renames it to `folder`, in place of any that is there.
void write_folder_atomically(const std::filesystem::path& folder,
                             const std::function<void(const std::filesystem::path& staged)>& fill);

void remove_folder_atomically(const std::filesystem::path& folder);
/// As above, but leaves the folder whole if another program has a file in it open, which on Windows blocks the removal.
void remove_folder_unless_in_use(const std::filesystem::path& folder);

/// Undoes what a crash has left half done in `parent`. No other process may be writing there.
void recover_interrupted_writes(const std::filesystem::path& parent);

}  // namespace stoker
