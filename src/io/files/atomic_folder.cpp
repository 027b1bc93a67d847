#include "io/files/atomic_folder.h"

#include <string>
#include <string_view>

#include "io/files/file.h"
#include "runtime/scope_exit.h"

namespace stoker {
namespace {

namespace fs = std::filesystem;

/// This suffix marks a hidden, complete folder that is about to be replaced.
constexpr std::string_view kReplacedSuffix = ".stoker-replaced";

}  // namespace

void write_folder_atomically(const fs::path& folder, const std::function<void(const fs::path& staged)>& fill) {
  const fs::path staged = hidden_beside(folder, kPartialSuffix);
  const ScopeExit remove_staged([&] { try_remove_tree(staged); });
  remove_tree(staged);
  fill(staged);
  if (!path_exists(folder)) {
    rename_durably(staged, folder);
    return;
  }
  // No rename replaces a folder that has files. If the process dies between these two, the next run undoes the first.
  const fs::path replaced = hidden_beside(folder, kReplacedSuffix);
  remove_tree(replaced);
  rename_durably(folder, replaced);
  rename_durably(staged, folder);
  try_remove_tree(replaced);
}

void remove_folder_atomically(const fs::path& folder) {
  const fs::path doomed = hidden_beside(folder, kPartialSuffix);
  rename_durably(folder, doomed);
  remove_tree(doomed);
}

void remove_folder_unless_in_use(const fs::path& folder) {
  const fs::path doomed = hidden_beside(folder, kPartialSuffix);
  std::error_code error = platform::rename_through(folder, doomed);
  if (!error) {
    fs::remove_all(platform::extended(doomed), error);
  }
  if (error && !platform::is_in_use(error)) {
    fail_on_file("remove", folder, error);
  }
}

void recover_interrupted_writes(const fs::path& parent) {
  for (const std::string& name : list_folder(parent)) {
    const fs::path leftover = parent / path_from_utf8(name);
    if (name.starts_with('.') && name.size() > 1 + kReplacedSuffix.size() && name.ends_with(kReplacedSuffix)) {
      const fs::path original = parent / path_from_utf8(name.substr(1, name.size() - 1 - kReplacedSuffix.size()));
      path_exists(original) ? try_remove_tree(leftover) : rename_durably(leftover, original);
    } else if (name.starts_with('.') && name.ends_with(kPartialSuffix)) {
      try_remove_tree(leftover);
    }
  }
}

}  // namespace stoker
