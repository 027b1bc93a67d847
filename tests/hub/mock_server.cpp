#include "hub/mock_server.h"

#include <algorithm>
#include <array>
#include <optional>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "core/messages/text.h"
#include "runtime/platform/sockets.h"

namespace stoker::test {
namespace {

using platform::Socket;

#ifdef _WIN32
constexpr int kBothWays = SD_BOTH;
constexpr int kWithoutSignal = 0;
#else
constexpr int kBothWays = SHUT_RDWR;
constexpr int kWithoutSignal = MSG_NOSIGNAL;
#endif
constexpr int kChunkBytes = 65536;

bool receive_more(Socket connection, std::string& buffer) {
  std::array<char, kChunkBytes> chunk{};
  const int64_t count = ::recv(connection, chunk.data(), kChunkBytes, 0);
  buffer.append(chunk.data(), static_cast<size_t>(std::max<int64_t>(count, 0)));
  return count > 0;
}

std::optional<MockRequest> receive_request(Socket connection) {
  std::string buffer;
  while (buffer.find("\r\n\r\n") == std::string::npos) {
    if (!receive_more(connection, buffer)) {
      return std::nullopt;
    }
  }
  const size_t head_size = buffer.find("\r\n\r\n") + 4;
  const std::vector<std::string> lines = split(buffer.substr(0, head_size), "\r\n");
  const std::vector<std::string> words = split(lines.at(0), " ");
  MockRequest request{.method = words.at(0), .target = words.at(1), .body = buffer.substr(head_size)};
  for (size_t i = 1; i < lines.size(); ++i) {
    const size_t colon = lines[i].find(':');
    request.headers[to_lower(lines[i].substr(0, colon))] = trim(std::string_view(lines[i]).substr(colon + 1));
  }
  while (request.body.size() < std::stoull(fmt::format("0{}", request.header("content-length")))) {
    if (!receive_more(connection, request.body)) {
      return std::nullopt;
    }
  }
  return request;
}

void send_reply(Socket connection, const MockRequest& request, const MockReply& reply) {
  std::string text = fmt::format("HTTP/1.1 {} Mock\r\nContent-Length: {}\r\n", reply.status, reply.body.size());
  for (const auto& [name, value] : reply.headers) {
    text += fmt::format("{}: {}\r\n", name, value);
  }
  text += "\r\n" + (request.method == "HEAD" ? "" : reply.body.substr(0, reply.cut_after));
  for (std::string_view left = text; !left.empty();) {
    const auto size = static_cast<int>(std::min<size_t>(left.size(), kChunkBytes));
    const int64_t count = ::send(connection, &left.front(), size, kWithoutSignal);
    left.remove_prefix(count > 0 ? static_cast<size_t>(count) : left.size());
  }
}

}  // namespace

MockServer::MockServer(Handler handler, const std::string& host) : handler_(std::move(handler)) {
  platform::start_sockets();
  const Socket listener = ::socket(AF_INET, SOCK_STREAM, 0);
  listener_ = static_cast<intptr_t>(listener);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  ::inet_pton(AF_INET, host.c_str(), &address.sin_addr);
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::bind(listener, generic, size) != 0 || ::listen(listener, 16) != 0 ||
      ::getsockname(listener, generic, &size) != 0) {
    throw std::runtime_error("the mock server cannot listen on " + host);
  }
  url_ = fmt::format("http://{}:{}", host, ntohs(address.sin_port));
  acceptor_ = std::thread([this] { accept_connections(); });
}

MockServer::~MockServer() {
  is_stopping_ = true;
  acceptor_.join();
  for (size_t i = 0; i < workers_.size(); ++i) {
    const auto connection = static_cast<Socket>(connections_[i]);
    ::shutdown(connection, kBothWays);
    workers_[i].join();
    platform::close_socket(connection);
  }
  platform::close_socket(static_cast<Socket>(listener_));
}

std::vector<MockRequest> MockServer::requests(const std::string& part) const {
  const std::scoped_lock lock(mutex_);
  std::vector<MockRequest> found = requests_;
  std::erase_if(
      found, [&](const MockRequest& one) { return (one.method + " " + one.target).find(part) == std::string::npos; });
  return found;
}

void MockServer::accept_connections() {
  const auto listener = static_cast<Socket>(listener_);
  while (!is_stopping_) {
    fd_set waiting{};
    FD_SET(listener, &waiting);
    timeval patience{.tv_sec = 0, .tv_usec = 5000};
    if (::select(static_cast<int>(listener_ + 1), &waiting, nullptr, nullptr, &patience) > 0) {
      connections_.push_back(static_cast<intptr_t>(::accept(listener, nullptr, nullptr)));
      workers_.emplace_back(&MockServer::serve, this, connections_.back());
    }
  }
}

void MockServer::serve(intptr_t socket) {
  const auto connection = static_cast<Socket>(socket);
  while (const std::optional<MockRequest> request = receive_request(connection)) {
    {
      const std::scoped_lock lock(mutex_);
      requests_.push_back(*request);
    }
    MockReply reply;
    try {
      reply = handler_(*request);
    } catch (const std::exception& error) {
      reply = {.status = 400, .headers = {{"X-Error-Message", error.what()}}};
    }
    if (!reply.is_silent) {
      send_reply(connection, *request, reply);
    }
    if (reply.cut_after != std::string::npos) {
      break;
    }
  }
  ::shutdown(connection, kBothWays);
}

}  // namespace stoker::test
