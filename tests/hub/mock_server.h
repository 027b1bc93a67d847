#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace stoker::test {

struct MockRequest {
  std::string method{};
  /// As it was sent, with its query and its escapes.
  std::string target{};
  /// Under their names in lower case.
  std::map<std::string, std::string> headers{};
  std::string body{};

  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

struct MockReply {
  int status = 200;
  std::map<std::string, std::string> headers{};
  std::string body{};
  /// Sends only so many bytes of the body, and then hangs up.
  size_t cut_after = std::string::npos;
  /// Sends nothing, and waits for the client to hang up.
  bool is_silent = false;
};

/// An HTTP/1.1 server on a free port of a loopback address, with a thread for each connection.
class MockServer {
 public:
  using Handler = std::function<MockReply(const MockRequest&)>;

  explicit MockServer(Handler handler, const std::string& host = "127.0.0.1");
  MockServer(const MockServer&) = delete;
  MockServer& operator=(const MockServer&) = delete;
  ~MockServer();

  const std::string& url() const { return url_; }
  /// Those whose "METHOD target" contains `part`.
  std::vector<MockRequest> requests(const std::string& part = "") const;

 private:
  void accept_connections();
  void serve(intptr_t socket);

  Handler handler_;
  /// The sockets are kept as numbers, so that no other file needs the system's headers.
  intptr_t listener_ = 0;
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<MockRequest> requests_;
  std::vector<intptr_t> connections_;
  std::vector<std::thread> workers_;
  std::atomic<bool> is_stopping_ = false;
  std::thread acceptor_;
};

}  // namespace stoker::test
