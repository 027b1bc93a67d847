#pragma once

#include <cstdint>
#include <string>

namespace stoker::platform {

/// Returns this machine's name, or an empty string if the system does not tell.
std::string host_name();

/// Returns the local address from which this machine reaches `host`, or an empty string. It sends nothing.
std::string address_facing(const std::string& host, uint16_t port);

}  // namespace stoker::platform
