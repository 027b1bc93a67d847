#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stoker::hub {

inline constexpr std::string_view kDefaultEndpoint = "https://huggingface.co";

struct Url {
  /// It may hold a password or a signature, so messages show `origin` instead.
  std::string text{};
  /// This is scheme://host:port, in lower case and without the scheme's default port.
  std::string origin{};
};

/// Returns nothing unless `text` is an HTTP or HTTPS address. It may be relative to `base`.
std::optional<Url> parse_url(const std::string& text, const std::string& base = {});

/// A mirror passes on addresses at the Hub itself, which its users are meant to reach through the mirror.
std::string through_endpoint(const std::string& address, const std::string& endpoint);

}  // namespace stoker::hub
