#include "hub/cache.h"

#include <system_error>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/io/text_file.h>

#include "core/messages/text.h"
#include "hub/names.h"
#include "io/files/file.h"
#include "io/files/size_limits.h"

namespace stoker::hub {
namespace {

namespace fs = std::filesystem;

bool try_to_write(const fs::path& path, std::string_view text) {
  try {
    write_text_file(path, text);
    return true;
  } catch (const IoError&) {
    return false;
  }
}

}  // namespace

ModelCache::ModelCache(const fs::path& cache, const std::string& model)
    : folder_(cache / fmt::format("models--{}", fmt::join(split(model, "/"), "--"))),
      locks_(cache / ".locks" / folder_.filename()) {}

std::optional<std::string> ModelCache::commit_of(const std::string& revision) const {
  if (is_commit(revision)) {
    return revision;
  }
  try {
    const std::string commit(trim(InputFile(folder_ / "refs" / revision).read_rest(kMaxSettingsBytes)));
    return is_commit(commit) ? std::optional(commit) : std::nullopt;
  } catch (const IoError&) {
    return std::nullopt;
  }
}

std::optional<fs::path> ModelCache::find(const std::string& commit, const std::string& file) const {
  const fs::path path = folder_ / "snapshots" / commit / path_from_utf8(file);
  return is_file(path) ? std::optional(path) : std::nullopt;
}

bool ModelCache::has_snapshot(const std::string& commit) const {
  return path_exists(folder_ / "snapshots" / commit);
}

bool ModelCache::is_known_absent(const std::string& commit, const std::string& file) const {
  return is_file(folder_ / ".no_exist" / commit / path_from_utf8(file));
}

fs::path ModelCache::link(const std::string& commit, const std::string& file, const std::string& etag) const {
  fs::path path = folder_ / "snapshots" / commit / path_from_utf8(file);
  if (is_file(path)) {
    return path;
  }
  make_writable_folder(path.parent_path());
  try_remove_tree(path);  // This may be a link whose blob was deleted.
  std::error_code error;
  fs::create_symlink(blob(etag).lexically_relative(path.parent_path()), platform::extended(path), error);
  if (error && !is_file(path)) {  // The file system has no links, or on Windows the user may not make them.
    const fs::path copy = blob(etag) += ".copy.incomplete";
    if (!fs::copy_file(platform::extended(blob(etag)), platform::extended(copy), fs::copy_options::overwrite_existing,
                       error)) {
      fail_on_file("write", path, error);
    }
    rename_durably(copy, path);
  }
  return path;
}

void ModelCache::note_commit(const std::string& revision, const std::string& commit) const {
  if (!is_commit(revision) && commit_of(revision) != commit) {
    try_to_write(folder_ / "refs" / revision, commit);
  }
}

void ModelCache::note_absent(const std::string& commit, const std::string& file) const {
  if (!is_known_absent(commit, file)) {
    try_to_write(folder_ / ".no_exist" / commit / path_from_utf8(file), "");
  }
}

}  // namespace stoker::hub
