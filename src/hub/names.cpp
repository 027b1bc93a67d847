#include "hub/names.h"

#include <algorithm>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "runtime/platform/paths.h"

namespace stoker::hub {
namespace {

bool is_made_of_words(std::string_view text, std::string_view marks) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' ||
           marks.find(c) != std::string_view::npos;
  });
}

bool is_hex(std::string_view text, size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// "--" is what separates the owner from the name in the cache.
bool is_owner_or_name(std::string_view part) {
  return part.size() <= 96 && is_made_of_words(part, "-.") && is_made_of_words(part.substr(0, 1), "") &&
         is_made_of_words(part.substr(part.size() - 1), "") && part.find("--") == std::string_view::npos &&
         part.find("..") == std::string_view::npos;
}

bool stays_inside(std::string_view path) {
  const std::string framed = fmt::format("/{}/", path);
  const auto is_odd = [](unsigned char c) { return c < ' ' || c == 0x7F || c == '\\'; };
  // On Windows, a name such as "C:file" leads to another drive.
  return std::ranges::none_of(path, is_odd) && !path_from_utf8(path).has_root_name() &&
         framed.find("//") == std::string::npos && framed.find("/./") == std::string::npos &&
         framed.find("/../") == std::string::npos;
}

}  // namespace

bool is_model_name(std::string_view name) {
  const size_t slash = name.find('/');
  if (slash != std::string_view::npos && !is_owner_or_name(name.substr(0, slash))) {
    return false;
  }
  return is_owner_or_name(name.substr(slash + 1)) && !name.ends_with(".git");
}

bool is_commit(std::string_view text) {
  return is_sha1(text) || is_sha256(text);
}

bool is_sha1(std::string_view text) {
  return is_hex(text, 40);
}

bool is_sha256(std::string_view text) {
  return is_hex(text, 64);
}

bool is_blob_name(std::string_view etag) {
  return etag.size() <= 128 && is_made_of_words(etag, "-");
}

void check_model_name(std::string_view name) {
  if (!is_model_name(name)) {
    throw ArgumentError(fmt::format(
        "'{}' is not the name of a model on the Hub; write name or owner/name, each of up to 96 letters, digits and "
        "'_', with single '-' or '.' between them",
        shorten(name)));
  }
}

void check_file_name(std::string_view name) {
  if (!stays_inside(name)) {
    throw ArgumentError(fmt::format(
        "'{}' cannot be a file on the Hub; write a path inside the repository, such as onnx/model.onnx, with no '..', "
        "backslash or control character",
        shorten(name)));
  }
}

void check_revision(std::string_view revision) {
  if (!stays_inside(revision)) {
    throw ArgumentError(
        fmt::format("'{}' is not a revision; write a branch, a tag or a commit hash", shorten(revision)));
  }
}

}  // namespace stoker::hub
