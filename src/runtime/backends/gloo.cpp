#include <cstdlib>
#include <string>
#include <utility>

#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "core/messages/text.h"
#include "runtime/backends/process_groups.h"
#include "runtime/distributed/launch.h"
#include "runtime/platform/network.h"

namespace stoker {
namespace {

bool is_loopback(const std::string& address) {
  return address.starts_with("127.") || address == "::1";
}

/// Gloo's default address comes from the host name, which resolves to loopback on many systems. MASTER_ADDR does too on
/// rank 0's machine. In that case, the route to a rank on another machine gives the external address.
std::string address_for_other_ranks(c10d::Store& store) {
  std::string own = platform::address_facing(launch().master_address, launch().master_port);
  store.set("address/" + std::to_string(launch().rank), own);
  for (int64_t rank = 0; rank < launch().world_size && is_loopback(own); ++rank) {
    if (const std::string other = store.get_to_str("address/" + std::to_string(rank));
        !other.empty() && !is_loopback(other)) {
      own = platform::address_facing(other, launch().master_port);
    }
  }
  return own;
}

}  // namespace

C10dBackend make_gloo_group(const c10::intrusive_ptr<c10d::Store>& store, std::chrono::milliseconds timeout) {
  using Gloo = c10d::ProcessGroupGloo;
  auto options = Gloo::Options::create(timeout);
  const char* interfaces = std::getenv("GLOO_SOCKET_IFNAME");
  for (const std::string& name : split(interfaces != nullptr ? interfaces : "", ", ")) {
    options->devices.push_back(Gloo::createDeviceForInterface(name));
  }
  if (const std::string address = address_for_other_ranks(*store); options->devices.empty()) {
    options->devices.push_back(address.empty() ? Gloo::createDefaultDevice() : Gloo::createDeviceForHostname(address));
  }
  return c10::make_intrusive<Gloo>(store, static_cast<int>(launch().rank), static_cast<int>(launch().world_size),
                                   std::move(options));
}

}  // namespace stoker
