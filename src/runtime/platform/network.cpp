#include "runtime/platform/network.h"

#include <array>

#include "runtime/platform/sockets.h"
#include "runtime/scope_exit.h"

namespace stoker::platform {

std::string host_name() {
  start_sockets();
  constexpr int kLongest = 256;
  std::array<char, kLongest + 1> name{};  // A name that is cut short may lack its terminator.
  return ::gethostname(name.data(), kLongest) == 0 ? name.data() : "";
}

std::string address_facing(const std::string& host, uint16_t port) {
  start_sockets();
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_DGRAM;
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found) != 0) {
    return {};
  }
  const ScopeExit free_found([found] { ::freeaddrinfo(found); });
  std::array<char, NI_MAXHOST> text{};
  for (const addrinfo* peer = found; peer != nullptr && text[0] == '\0'; peer = peer->ai_next) {
    const Socket probe = ::socket(peer->ai_family, SOCK_DGRAM, 0);
    sockaddr_storage storage{};
    auto* own = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    // Connecting a datagram socket only picks a route.
    if (::connect(probe, peer->ai_addr, static_cast<socklen_t>(peer->ai_addrlen)) == 0 &&
        ::getsockname(probe, own, &size) == 0) {
      ::getnameinfo(own, size, text.data(), NI_MAXHOST, nullptr, 0, NI_NUMERICHOST);
    }
    close_socket(probe);
  }
  return text.data();
}

}  // namespace stoker::platform
