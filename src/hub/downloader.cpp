#include "hub/downloader.h"

#include <charconv>

#include <fmt/format.h>

#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "hub/blob.h"
#include "hub/names.h"
#include "hub/repository.h"
#include "runtime/platform/paths.h"

namespace stoker::hub {
namespace {

/// Returns nothing if the cache cannot tell.
std::optional<Lookup> cached_answer(const ModelCache& cache, const std::string& revision, const std::string& file) {
  const std::optional<std::string> commit = cache.commit_of(revision);
  if (!commit) {
    return std::nullopt;
  }
  const Lookup answer{.path = cache.find(*commit, file)};
  return answer.path || cache.is_known_absent(*commit, file) ? std::optional(answer) : std::nullopt;
}

/// The Hub describes a large file in a redirect to where it is stored.
bool describes_file(const Response& response) {
  return response.ok() || (response.status / 100 == 3 && !response.header("x-linked-size").empty());
}

std::string etag_of(const Response& description) {
  std::string etag = description.header(description.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  etag.erase(0, etag.starts_with("W/") ? 2 : 0);
  std::erase(etag, '"');
  if (!is_blob_name(etag)) {
    throw IoError("the server gave it no usable ETag; check HF_ENDPOINT and any proxy");
  }
  return etag;
}

std::optional<uint64_t> size_of(const Response& description) {
  const std::string text =
      description.header(description.headers.contains("x-linked-size") ? "x-linked-size" : "content-length");
  uint64_t size = 0;
  const bool is_number = std::from_chars(text.data(), text.data() + text.size(), size).ec == std::errc();
  // Some proxies answer HEAD with a length of zero. An empty file loses nothing by having no size.
  return is_number && size > 0 ? std::optional(size) : std::nullopt;
}

}  // namespace

Downloader::Downloader(const DownloadOptions& options)
    : session_(Settings::for_download(options.connection)),
      folder_(options.cache_dir ? *options.cache_dir : default_cache_folder()),
      revision_(options.revision) {
  check_revision(revision_);
  if (folder_.empty()) {
    throw ArgumentError("cache_dir is empty; leave it unset to use the Hugging Face cache");
  }
}

std::string Downloader::failure(const std::string& model, const std::string& file) const {
  return fmt::format("cannot get '{}' of '{}'{} from the Hub", file, model,
                     revision_ == "main" ? "" : fmt::format(" at '{}'", revision_));
}

Lookup Downloader::find(const std::string& model, const std::string& file) {
  check_model_name(model);
  check_file_name(file);
  const auto pinned = pins_.find(model);
  try {
    return look_up({.model = model,
                    .file = file,
                    .cache = ModelCache(folder_, model),
                    .revision = pinned == pins_.end() ? revision_ : pinned->second.commit});
  } catch (const IoError&) {
    rethrow_as<IoError>(failure(model, file));
  }
}

Lookup Downloader::look_up(const Query& query) {
  if (is_commit(query.revision)) {  // A commit never changes.
    if (const std::optional<Lookup> answer = cached_answer(query.cache, query.revision, query.file)) {
      return *answer;
    }
  }
  if (session_.settings().offline) {
    return fall_back(query, "offline mode is on (HF_HUB_OFFLINE)");
  }
  Response description;
  try {
    description = describe(query);
  } catch (const UnreachableError& error) {
    return fall_back(query, error.what());
  }
  if (describes_file(description)) {
    return {.path = fetch(query, description)};
  }
  const std::string code = description.header("x-error-code");
  if (description.status == 404 && (code.empty() || code == "EntryNotFound")) {
    confirm_absence(query, description);
    return {};
  }
  // A model that was withdrawn, or whose token has expired, still loads from the cache.
  if (code == "RevisionNotFound" || !has_fallback(query)) {
    throw IoError(session_.explain(description));
  }
  return fall_back(query, session_.explain(description));
}

Lookup Downloader::fall_back(const Query& query, const std::string& reason) {
  const std::optional<std::string> commit = query.cache.commit_of(query.revision);
  const std::optional<Lookup> answer = cached_answer(query.cache, query.revision, query.file);
  const std::string doubt = fmt::format("{}, and the file is not in the cache '{}'", reason, to_utf8(folder_));
  if (!commit || (!answer && (!query.cache.has_snapshot(*commit) || is_pinned_by_hub(query.model)))) {
    throw IoError(doubt);
  }
  if (pins_.emplace(query.model, Pin{.commit = *commit}).second && answer && !session_.settings().offline) {
    logger().warn(fmt::format("using the cached copy of '{}', since {}", query.model, reason));
  }
  return answer.value_or(Lookup{.doubt = doubt});
}

Response Downloader::describe(const Query& query) {
  const Request request{.method = "HEAD", .url = address(query, query.revision)};
  Response response;
  try {
    // Retries would only keep someone with no network from the copy that they have.
    response = has_fallback(query) ? session_.send(request) : session_.send_with_retries(request);
  } catch (const TransientError& error) {
    throw UnreachableError(error.what());
  }
  if (describes_file(response)) {
    checked_commit(session_, response.header("x-repo-commit"));  // A network's sign-in page has none.
  }
  return response;
}

std::filesystem::path Downloader::fetch(const Query& query, const Response& description) {
  const std::string commit = description.header("x-repo-commit");
  if (is_commit(query.revision) && commit != query.revision) {
    throw IoError(fmt::format("the server offers commit {}, not {}", commit, query.revision));
  }
  std::optional<std::filesystem::path> path = query.cache.find(commit, query.file);
  if (!path) {
    const RemoteFile remote{
        .name = query.file, .url = address(query, commit), .etag = etag_of(description), .size = size_of(description)};
    const BlobLock lock(session_, query.cache, remote);
    if (!path_exists(query.cache.blob(remote.etag))) {
      download_blob(session_, remote, query.cache.blob(remote.etag));
    }
    path = query.cache.link(commit, query.file, remote.etag);
  }
  pin(query, commit);
  return *path;
}

void Downloader::confirm_absence(const Query& query, const Response& description) {
  const std::string commit = description.header("x-repo-commit");
  if (description.header("x-error-code") == "EntryNotFound" && is_commit(commit)) {
    query.cache.note_absent(commit, query.file);
    pin(query, commit);
  } else if (!is_pinned_by_hub(query.model)) {
    // A mirror's bare 404 may be for the whole model. It is not noted, since the Hub itself may have the file.
    pin(query, look_up_commit(session_, query.model, query.revision));
  }
}

void Downloader::pin(const Query& query, const std::string& commit) {
  query.cache.note_commit(query.revision, commit);
  pins_[query.model] = {.commit = commit, .is_from_hub = true};
}

bool Downloader::has_fallback(const Query& query) const {
  return cached_answer(query.cache, query.revision, query.file) ||
         (pins_.contains(query.model) && !is_pinned_by_hub(query.model));
}

bool Downloader::is_pinned_by_hub(const std::string& model) const {
  return pins_.contains(model) && pins_.at(model).is_from_hub;
}

std::string Downloader::address(const Query& query, const std::string& revision) const {
  return session_.address(
      fmt::format("/{}/resolve/{}/{}", query.model, percent_encode(revision), percent_encode(query.file, "/")));
}

}  // namespace stoker::hub
