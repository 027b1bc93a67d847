#include <algorithm>
#include <span>
#include <utility>

#include <fmt/format.h>

#include <stoker/hub/upload.h>

#include "core/json/json_values.h"
#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "hub/digest.h"
#include "hub/lfs.h"
#include "hub/names.h"
#include "hub/repository.h"
#include "hub/uploader.h"
#include "io/files/encoding.h"
#include "io/files/file.h"

namespace stoker::hub {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

/// The Hub refuses the first two, and the others are a run's own working files.
bool is_left_out(const std::string& relative, const std::vector<std::string>& patterns) {
  const std::string name = relative.substr(relative.rfind('/') + 1);
  return name == ".git" || name == ".cache" || name == ".lock" || name.ends_with(kPartialSuffix) ||
         std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return platform::matches_glob(relative, pattern) || platform::matches_glob(relative + "/", pattern);
         });
}

/// `prefix` is the folder's name on the Hub, where the separator is a slash on every system.
void gather_files(const fs::path& folder, const std::string& prefix, const std::vector<std::string>& patterns,
                  std::vector<LocalFile>& files) {
  for (const std::string& entry : list_folder(folder)) {
    const std::string name = prefix + entry;
    const fs::path path = folder / path_from_utf8(entry);
    if (is_left_out(name, patterns)) {
      continue;
    }
    if (std::error_code ignored; fs::is_directory(fs::symlink_status(platform::extended(path), ignored))) {
      gather_files(path, name + "/", patterns, files);
    } else if (is_file(path) && is_utf8(name)) {
      check_file_name(name);
      files.push_back({.name = name, .path = path, .size = InputFile(path).size()});
    } else {
      throw IoError(fmt::format(
          "'{}' is not a file or a link to one, or its name is not UTF-8; remove it, or add it to ignore_patterns",
          to_utf8(path)));
    }
  }
}

std::string first_bytes(const LocalFile& file, uint64_t count) {
  std::string bytes(std::min(file.size, count), '\0');
  InputFile(file.path).read(bytes.data(), bytes.size());
  return bytes;
}

/// Asks the Hub how it wants each file, and keeps those that it neither ignores nor has already.
std::vector<LocalFile> changed_files(Session& session, const std::string& url, std::span<const LocalFile> files) {
  constexpr size_t kFilesPerRequest = 256;
  json question = json::object();
  if (const auto rules = std::ranges::find(files, ".gitignore", &LocalFile::name); rules != files.end()) {
    question["gitIgnore"] = first_bytes(*rules, rules->size);
  }
  std::vector<LocalFile> changed;
  for (size_t start = 0; start < files.size(); start += kFilesPerRequest) {
    const auto group = files.subspan(start, std::min(kFilesPerRequest, files.size() - start));
    question["files"] = json::array();
    for (const LocalFile& file : group) {
      question["files"].push_back(
          {{"path", file.name}, {"sample", to_base64(first_bytes(file, 512))}, {"size", file.size}});
    }
    session.read_answer(session.send_with_retries(post_request(url, dump_json(question))), [&](const json& answer) {
      json verdicts = json::object();
      for (const json& verdict : answer.at("files")) {
        verdicts[verdict.at("path").get<std::string>()] = verdict;
      }
      for (LocalFile file : group) {
        json& verdict = verdicts.at(file.name);
        if (verdict["shouldIgnore"] == true) {
          session.settings().logger.warn(fmt::format("'{}' is left out by the repository's .gitignore", file.name));
          continue;
        }
        file.is_large = verdict.at("uploadMode") == "lfs" && file.size > 0;  // The store takes no empty file.
        file.hash = hash_file(file.is_large ? HashKind::Sha256 : HashKind::GitBlob, file.path);
        if (verdict["oid"] != file.hash) {
          changed.push_back(std::move(file));
        }
      }
    });
  }
  return changed;
}

/// Loaders prefer a single file of weights to shards, and an upload deletes nothing.
void warn_of_hidden_shards(Session& session, const std::string& url, std::span<const LocalFile> files) {
  const std::string whole = "model.safetensors";
  if (std::ranges::count(files, whole + ".index.json", &LocalFile::name) == 0 ||
      std::ranges::count(files, whole, &LocalFile::name) > 0) {
    return;
  }
  const json question = {{"files", json::array({{{"path", whole}, {"sample", ""}, {"size", 0}}})}};
  session.read_answer(session.send_with_retries(post_request(url, dump_json(question))), [&](const json& answer) {
    if (answer.at("files").at(0).value("oid", json()).is_string()) {
      session.settings().logger.warn(fmt::format(
          "the repository has an earlier '{}', which will be loaded in place of these shards; delete it", whole));
    }
  });
}

/// The body has one JSON object on each line.
std::string commit_body(const std::string& message, const std::vector<LocalFile>& files) {
  std::string body;
  const auto add = [&](const char* key, const json& value) {
    body += dump_json(json{{"key", key}, {"value", value}}) + "\n";
  };
  const std::string_view text = trim(message);
  const size_t line_end = std::min(text.find('\n'), text.size());
  add("header", {{"summary", trim(text.substr(0, line_end))}, {"description", trim(text.substr(line_end))}});
  for (const LocalFile& file : files) {
    if (file.is_large) {
      add("lfsFile", {{"path", file.name}, {"algo", "sha256"}, {"oid", file.hash}, {"size", file.size}});
    } else {
      add("file", {{"path", file.name}, {"encoding", "base64"}, {"content", to_base64(first_bytes(file, file.size))}});
    }
  }
  return body;
}

}  // namespace

void check_destination(const std::string& model, const std::string& branch) {
  check_model_name(model);
  check_revision(branch);
  if (is_commit(branch)) {
    throw ArgumentError(fmt::format("an upload goes to a branch, but '{}' is a commit", branch));
  }
}

Uploader::Uploader(std::string model, UploadOptions options, Settings settings)
    : model_(std::move(model)), options_(std::move(options)), session_(std::move(settings)) {
  if (session_.settings().offline) {
    throw IoError("offline mode is on (HF_HUB_OFFLINE)");
  }
  if (session_.settings().token.empty()) {
    throw IoError("there is no token; set HF_TOKEN to one with write access");
  }
}

void Uploader::prepare() {
  if (!is_prepared_) {
    model_ = prepare_repository(session_, model_, options_.revision, options_.private_repo);
    is_prepared_ = true;
  }
}

UploadResult Uploader::upload(const fs::path& folder, const std::string& message) {
  std::vector<LocalFile> files;
  gather_files(folder, {}, options_.ignore_patterns, files);
  if (files.empty()) {
    throw IoError(path_exists(folder) ? "the folder has no file to upload" : "there is no such folder");
  }
  prepare();
  const std::string& branch = options_.revision;
  UploadResult result{.model = model_};
  warn_of_hidden_shards(session_, api_address(session_, model_, "preupload", branch), files);
  // A commit may land though its answer is lost. So each try asks afresh what differs, and none is made twice.
  session_.retry([&] {
    const auto changed = changed_files(session_, api_address(session_, model_, "preupload", branch), files);
    if (changed.empty()) {
      result.commit = look_up_commit(session_, model_, branch);
      return;
    }
    result.changed = true;
    upload_large_files(session_, model_, branch, changed);
    const Response response = session_.send(post_request(api_address(session_, model_, "commit", branch),
                                                         commit_body(message, changed), "application/x-ndjson"));
    session_.read_answer(response, [&](const json& answer) {
      result.commit = checked_commit(session_, answer.at("commitOid").get<std::string>());
    });
  });
  return result;
}

UploadResult upload_folder(const std::string& model, const fs::path& folder, const UploadOptions& options) {
  check_destination(model, options.revision);
  if (trim(options.commit_message).empty()) {
    throw ArgumentError("commit_message is empty, and the Hub needs one");
  }
  try {
    return Uploader(model, options, Settings::for_upload(options.connection)).upload(folder, options.commit_message);
  } catch (const IoError&) {
    rethrow_as<IoError>(fmt::format("cannot upload '{}' to '{}'", to_utf8(folder), model));
  }
}

}  // namespace stoker::hub
