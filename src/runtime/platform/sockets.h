#pragma once

// Windows has the Berkeley socket calls too, so this header evens out the rest.
#ifdef _WIN32
#include <winsock2.h>
#include <ws2tcpip.h>
#else
#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>
#endif

namespace stoker::platform {

#ifdef _WIN32
using Socket = SOCKET;

/// Call this before any other socket function.
inline void start_sockets() {
  WSADATA details{};
  [[maybe_unused]] static const int started = ::WSAStartup(MAKEWORD(2, 2), &details);
}
inline void close_socket(Socket socket) {
  ::closesocket(socket);
}
#else
using Socket = int;

inline void start_sockets() {}
inline void close_socket(Socket socket) {
  ::close(socket);
}
#endif

}  // namespace stoker::platform
