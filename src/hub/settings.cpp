#include "hub/settings.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <vector>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/json/json_values.h"
#include "core/messages/range.h"
#include "core/messages/text.h"
#include "io/files/file.h"
#include "io/files/size_limits.h"

namespace stoker::hub {
namespace {

namespace fs = std::filesystem;
using std::chrono::milliseconds;

constexpr milliseconds kLongestWait = std::chrono::hours(24);

bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string value = to_lower(variable(names).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// Docker files and service units leave "~" and "$HOME" unexpanded, and Python expands them.
std::optional<fs::path> path_variable(std::initializer_list<const char*> names) {
  const std::optional<std::string> value = variable(names);
  if (!value) {
    return std::nullopt;
  }
  fs::path path;
  for (const fs::path& part : fs::path(*value)) {
    const std::string text =
        path.empty() && part == "~" ? fmt::format("${}", platform::home_variable()) : part.string();
    const std::vector<std::string> name = text.starts_with('$') ? split(text, "${}") : std::vector<std::string>();
    const std::optional<std::string> expanded = name.size() == 1 ? variable({name[0].c_str()}) : std::nullopt;
    const fs::path next = expanded ? fs::path(*expanded) : part;
    path /= expanded && !path.empty() ? next.relative_path() : next;
  }
  return path;
}

std::optional<fs::path> in_hugging_face_home(const char* name) {
  if (const auto home = path_variable({"HF_HOME"})) {
    return *home / name;
  }
  if (const auto caches = path_variable({"XDG_CACHE_HOME"})) {
    return *caches / "huggingface" / name;
  }
  if (const auto home = path_variable({platform::home_variable()})) {
    return *home / ".cache/huggingface" / name;
  }
  return std::nullopt;
}

std::string checked_token(std::string_view text, std::string_view source) {
  const std::string_view token = trim(text);
  if (!std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; })) {
    throw ArgumentError(fmt::format("{} holds a space, a line break or a character that no token has", source));
  }
  return std::string(token);
}

std::string stored_token(const Logger& logger) {
  if (const auto token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) {
    return checked_token(*token, "HF_TOKEN");
  }
  std::optional<fs::path> file = path_variable({"HF_TOKEN_PATH"});
  file = file ? file : in_hugging_face_home("token");
  if (!file || !path_exists(*file)) {
    return {};
  }
  try {
    return checked_token(read_text_file(*file, kMaxSettingsBytes), fmt::format("'{}'", to_utf8(*file)));
  } catch (const Error& error) {  // In a shared HF_HOME it may be another user's, and public models need none.
    logger.warn(fmt::format("going on without a token: {}", error.what()));
    return {};
  }
}

Url endpoint_of(const ConnectionOptions& options) {
  std::optional<Url> url =
      parse_url(options.endpoint.value_or(variable({"HF_ENDPOINT"}).value_or(std::string(kDefaultEndpoint))));
  // The address is not shown, since it may hold a password.
  if (!url || url->text.find_first_of("?#") != std::string::npos) {
    throw ArgumentError(fmt::format("{} must be an address that begins with https:// or http://, such as {}",
                                    options.endpoint ? "the Hub's endpoint" : "HF_ENDPOINT", kDefaultEndpoint));
  }
  url->text.erase(url->text.find_last_not_of('/') + 1);
  return *url;
}

milliseconds timeout_of(const ConnectionOptions& options, const char* name) {
  if (options.timeout) {
    Range::above(0).check("the Hub's timeout", options.timeout->count());
    return std::min(*options.timeout, kLongestWait);
  }
  const double seconds = Range::at_least(0).check(name, read_json_as<double>(variable({name}).value_or("0"), name));
  const std::chrono::duration<double> asked(seconds > 0 ? seconds : 10);
  return asked < kLongestWait ? std::chrono::ceil<milliseconds>(asked) : kLongestWait;
}

Settings settings_of(const ConnectionOptions& options, bool uses_stored_token) {
  Range::between(0, kLongestWait.count()).check("the Hub's retry_delay", options.retry_delay.count());
  Settings settings{.endpoint = endpoint_of(options),
                    .offline = options.offline.value_or(is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})),
                    .lookup_timeout = timeout_of(options, "HF_HUB_ETAG_TIMEOUT"),
                    .transfer_timeout = timeout_of(options, "HF_HUB_DOWNLOAD_TIMEOUT"),
                    .max_retries = Range::at_least(0).check("the Hub's max_retries", options.max_retries),
                    .retry_delay = options.retry_delay,
                    .progress = is_switched_on({"HF_HUB_DISABLE_PROGRESS_BARS"}) ? nullptr : options.progress,
                    .certificates = certificates_of_environment(),
                    .logger = options.logger};
  if (options.token) {
    settings.token = checked_token(*options.token, "the token");
  } else if (uses_stored_token && !settings.offline) {
    settings.token = stored_token(settings.logger);
  }
  return settings;
}

}  // namespace

std::optional<std::string> variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && !trim(value).empty()) {
      return std::string(trim(value));
    }
  }
  return std::nullopt;
}

/// libcurl reads none of these variables. A build from conda also knows only its own list, and so would miss an
/// authority that an administrator has added to the system's.
Certificates certificates_of_environment() {
  Certificates found{.file = variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}).value_or(""),
                     .folder = variable({"SSL_CERT_DIR"}).value_or("")};
  if (is_folder(found.file)) {
    return {.folder = found.file};
  }
  constexpr const char* kSystemFolder = "/etc/ssl/certs";
  if (found.file.empty() && found.folder.empty() && path_exists(kSystemFolder)) {
    found.folder = kSystemFolder;
  }
  return found;
}

Settings Settings::for_download(const ConnectionOptions& options) {
  return settings_of(options, !is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}));
}

Settings Settings::for_upload(const ConnectionOptions& options) {
  return settings_of(options, /*uses_stored_token=*/true);
}

fs::path default_cache_folder() {
  std::optional<fs::path> folder = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  folder = folder ? folder : in_hugging_face_home("hub");
  if (!folder) {
    throw IoError("there is no home folder for the Hugging Face cache; set HF_HOME");
  }
  return *folder;
}

}  // namespace stoker::hub
