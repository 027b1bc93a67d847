#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "hub/http.h"

namespace stoker::mlflow {

/// Holds where a tracking server is, and how to sign in there.
struct Server {
  hub::Url url{};
  /// This is the value of the Authorization header, or empty.
  std::string authorization{};
  hub::Certificates certificates{};

  /// Takes the credentials from MLflow's environment variables. Throws unless the address is HTTP or HTTPS.
  static Server at(const std::string& tracking_uri);
};

/// The server has understood the request and refused it, so there is no use in sending it again.
class Refusal : public IoError {
 public:
  Refusal(const std::string& message, std::string code) : IoError(message), code_(std::move(code)) {}

  /// Returns MLflow's name for the error, such as "RESOURCE_DOES_NOT_EXIST".
  const std::string& code() const { return code_; }

 private:
  std::string code_;
};

/// Makes single calls of MLflow's REST API. Any failure but a `Refusal` may pass.
class Client {
 public:
  Client(Server server, const std::atomic<bool>& cancelled);

  /// `path` follows "/api/2.0/".
  nlohmann::json call(const std::string& method, const std::string& path, std::string_view body = {},
                      const char* content_type = "application/json");
  nlohmann::json post(const std::string& path, const nlohmann::json& body);
  /// Returns the server's address without any password, for messages.
  std::string address() const;

 private:
  Server server_;
  hub::HttpClient http_;
};

}  // namespace stoker::mlflow
