#include "runtime/platform/paths.h"

#include <regex>

#include "runtime/platform/windows/win32.h"

namespace stoker {
namespace {

/// Windows's own matching ignores letter case and has no `[...]`, so it would choose other files than POSIX does.
std::wstring glob_to_regex(std::wstring_view glob) {
  std::wstring regex;
  for (size_t i = 0; i < glob.size(); ++i) {
    if (const size_t end = glob.find(L']', i + 2); glob[i] == L'[' && end != std::wstring_view::npos) {
      const bool is_negated = glob[i + 1] == L'!';
      const size_t first = i + (is_negated ? 2 : 1);
      regex.append(is_negated ? L"[^" : L"[").append(glob.substr(first, end + 1 - first));
      i = end;
    } else if (glob[i] == L'*' || glob[i] == L'?') {
      regex += glob[i] == L'*' ? L".*" : L".";
    } else {
      regex.append(std::wstring_view(LR"(\^$.|+()[]{})").find(glob[i]) == std::wstring_view::npos ? L"" : L"\\") +=
          glob[i];
    }
  }
  return regex;
}

}  // namespace

std::string to_utf8(const std::filesystem::path& path) {
  return platform::narrow(path.native());
}

std::filesystem::path path_from_utf8(std::string_view text) {
  return platform::widen(text);
}

std::filesystem::path platform::extended(const std::filesystem::path& path) {
  // Windows takes a path with the prefix literally, so "..", "/" and the current folder must be resolved first.
  std::wstring full(::GetFullPathNameW(path.c_str(), 0, nullptr, nullptr), L'\0');
  full.resize(::GetFullPathNameW(path.c_str(), static_cast<DWORD>(full.size()), full.data(), nullptr));
  if (full.empty() || full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) {
    return path;
  }
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

bool platform::matches_glob(const std::string& name, const std::string& pattern) {
  return std::regex_match(widen(name), std::wregex(glob_to_regex(widen(pattern))));
}

const char* platform::home_variable() {
  return "USERPROFILE";
}

}  // namespace stoker
