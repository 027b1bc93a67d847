#include "mlflow/client.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/json/json_values.h"
#include "core/messages/text.h"
#include "io/files/base64.h"

namespace stoker::mlflow {

Server Server::at(const std::string& tracking_uri) {
  const std::optional<hub::Url> url = hub::parse_url(tracking_uri);
  if (!url) {
    throw ArgumentError("MLflow's tracking URI must begin with http:// or https://; start one with `mlflow server`");
  }
  Server server{.url = *url, .certificates = hub::certificates_of_environment()};
  server.url.text.erase(server.url.text.find_last_not_of('/') + 1);
  const std::optional<std::string> user = hub::variable({"MLFLOW_TRACKING_USERNAME"});
  const std::optional<std::string> password = hub::variable({"MLFLOW_TRACKING_PASSWORD"});
  if (user && password) {
    server.authorization = "Basic " + encode_base64(*user + ":" + *password);
  } else if (const std::optional<std::string> token = hub::variable({"MLFLOW_TRACKING_TOKEN"})) {
    if (std::ranges::any_of(*token, [](char c) { return c <= ' '; })) {
      throw ArgumentError("MLFLOW_TRACKING_TOKEN has a space or a character that is not printable ASCII");
    }
    server.authorization = "Bearer " + *token;
  }
  if (const std::optional<std::string> file = hub::variable({"MLFLOW_TRACKING_SERVER_CERT_PATH"})) {
    server.certificates = {.file = *file};
  }
  return server;
}

Client::Client(Server server, const std::atomic<bool>& cancelled)
    : server_(std::move(server)), http_(server_.certificates, cancelled) {}

std::string Client::address() const {
  const std::string& text = server_.url.text;
  return server_.url.origin + text.substr(std::min(text.find('/', text.find("://") + 3), text.size()));
}

nlohmann::json Client::call(const std::string& method, const std::string& path, std::string_view body,
                            const char* content_type) {
  hub::Request request{.method = method,
                       .headers = {fmt::format("Content-Type: {}", content_type)},
                       .body_size = body.size(),
                       .read_body = [body](uint64_t offset, std::span<char> buffer) {
                         body.copy(buffer.data(), buffer.size(), offset);
                       }};
  if (!server_.authorization.empty()) {
    request.headers.push_back("Authorization: " + server_.authorization);
  }
  const hub::Response response = http_.exchange(request, {server_.url.text + "/api/2.0/" + path, server_.url.origin},
                                                "", std::chrono::seconds(30));
  nlohmann::json answer;
  try {
    answer = parse_json(response.body.empty() ? "{}" : response.body);
  } catch (const ArgumentError&) {
    answer = nullptr;  // A proxy answers in HTML, and the status tells enough.
  }
  if (response.ok() && answer.is_object()) {
    return answer;
  }
  const bool is_mlflows = answer.is_object() && answer.contains("error_code");
  const std::string message =
      fmt::format("{} answered with status {}{}", response.origin, response.status,
                  is_mlflows ? ": " + shorten(as_plain_text(answer.value("message", nlohmann::json()))) : "");
  // A store of artifacts that is broken or forbidden must not hold up the metrics behind the report.
  const bool is_unavailable = response.status == 429 || (response.status >= 502 && response.status <= 504);
  if ((is_mlflows && (response.status == 400 || response.status == 404)) || response.status == 413 ||
      (method == "PUT" && !is_unavailable)) {
    throw Refusal(message, is_mlflows ? as_plain_text(answer["error_code"]) : "");
  }
  throw IoError(message);
}

nlohmann::json Client::post(const std::string& path, const nlohmann::json& body) {
  return call("POST", path, dump_json(body));
}

}  // namespace stoker::mlflow
