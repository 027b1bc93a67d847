#include "hub/lfs.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "core/json/json_values.h"
#include "core/messages/rethrow.h"
#include "hub/transfer_bar.h"
#include "runtime/platform/paths.h"

namespace stoker::hub {
namespace {

using nlohmann::json;

Request lfs_request(std::string url, const json& body) {
  constexpr std::string_view kType = "application/vnd.git-lfs+json";
  Request request = post_request(std::move(url), dump_json(body), kType);
  request.headers.push_back(fmt::format("Accept: {}", kType));
  return request;
}

/// Uploads one file. The addresses for its bytes are signed, so they get no token, even at the endpoint.
class LargeUpload {
 public:
  LargeUpload(Session& session, const LocalFile& file)
      : session_(&session),
        file_(&file),
        stream_(platform::extended(file.path), std::ios::binary),
        bar_(session.settings().progress, file.name, file.size) {}

  void run(const json& actions) {
    const json& upload = actions.at("upload");
    if (const json header = upload.value("header", json::object()); header.contains("chunk_size")) {
      put_in_parts(address_of(upload), header);
    } else {
      put(address_of(upload), 0, file_->size);
    }
    if (actions.contains("verify") && !actions["verify"].is_null()) {
      const json body = {{"oid", file_->hash}, {"size", file_->size}};
      session_->check(session_->send_with_retries(post_request(address_of(actions["verify"]), dump_json(body))));
    }
  }

 private:
  std::string address_of(const json& action) const {
    return through_endpoint(action.at("href").get<std::string>(), session_->settings().endpoint.text);
  }

  Response put(const std::string& url, uint64_t start, uint64_t size) {
    const auto read = [&](uint64_t offset, std::span<char> buffer) {
      stream_.seekg(static_cast<std::streamoff>(start + offset));
      if (!stream_.read(buffer.data(), static_cast<std::streamsize>(buffer.size()))) {
        throw IoError(fmt::format("cannot read '{}'; it changed during the upload", to_utf8(file_->path)));
      }
      bar_.update(start + offset + buffer.size());
    };
    Response response = session_->send_with_retries(
        {.method = "PUT", .url = url, .body_size = size, .read_body = read, .may_carry_token = false});
    session_->check(response);
    return response;
  }

  /// `header` holds the size of a part, and each part's address under its number, which may have leading zeros.
  void put_in_parts(const std::string& completion_url, const json& header) {
    std::map<int64_t, std::string> urls;
    for (const auto& item : header.items()) {
      if (item.key().find_first_not_of("0123456789") == std::string::npos && !item.key().empty()) {
        urls[std::strtoll(item.key().c_str(), nullptr, 10)] = item.value().get<std::string>();
      }
    }
    const auto part_size = static_cast<uint64_t>(std::max<int64_t>(read_member<int64_t>(header, "chunk_size"), 0));
    if (part_size == 0 || urls.size() != ((file_->size - 1) / part_size) + 1) {
      throw IoError(fmt::format("the server offered {} parts of {} bytes, for a file of {}", urls.size(), part_size,
                                file_->size));
    }
    json parts = json::array();
    for (const auto& [number, url] : urls) {
      const uint64_t start = parts.size() * part_size;
      const std::string etag = put(url, start, std::min(part_size, file_->size - start)).header("etag");
      if (etag.empty()) {
        throw IoError(fmt::format("the store gave no ETag for part {}", number));
      }
      parts.push_back({{"partNumber", parts.size() + 1}, {"etag", etag}});
    }
    Request completion = lfs_request(completion_url, {{"oid", file_->hash}, {"parts", parts}});
    completion.may_carry_token = false;
    session_->check(session_->send_with_retries(completion));
  }

  Session* session_;
  const LocalFile* file_;
  std::ifstream stream_;
  TransferBar bar_;
};

void upload_object(Session& session, const LocalFile& file, const json& object) {
  try {
    if (object.contains("error")) {
      throw IoError(session.quote(object["error"].value("message", "the server refused it")));
    }
    if (object.contains("actions") && object["actions"].contains("upload")) {
      LargeUpload(session, file).run(object["actions"]);
    }
  } catch (const IoError&) {
    rethrow_as<IoError>(fmt::format("sending '{}' failed", file.name));
  }
}

}  // namespace

void upload_large_files(Session& session, const std::string& model, const std::string& branch,
                        std::span<const LocalFile> files) {
  // Each batch has one file, since the addresses in the answer expire while earlier files are being sent.
  for (const LocalFile& file : files) {
    if (!file.is_large) {
      continue;
    }
    const json question = {{"operation", "upload"},
                           {"transfers", {"basic", "multipart"}},
                           {"objects", json::array({{{"oid", file.hash}, {"size", file.size}}})},
                           {"hash_algo", "sha256"},
                           {"ref", {{"name", branch}}}};
    const std::string url = session.address(fmt::format("/{}.git/info/lfs/objects/batch", model));
    session.read_answer(session.send_with_retries(lfs_request(url, question)),
                        [&](const json& answer) { upload_object(session, file, answer.at("objects").at(0)); });
  }
}

}  // namespace stoker::hub
