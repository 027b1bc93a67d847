#include "hub/url.h"

#include <memory>

#include <curl/curl.h>
#include <fmt/format.h>

#include "core/messages/text.h"

namespace stoker::hub {
namespace {

std::string url_part(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  const CURLUcode code = curl_url_get(url, part, &text, flags);
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return code == CURLUE_OK ? text : "";
}

}  // namespace

std::optional<Url> parse_url(const std::string& text, const std::string& base) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  const auto apply = [&](const std::string& address) {
    return curl_url_set(url.get(), CURLUPART_URL, address.c_str(), 0) == CURLUE_OK;
  };
  if (!url || (!base.empty() && !apply(base)) || !apply(text)) {
    return std::nullopt;
  }
  const std::string scheme = to_lower(url_part(url.get(), CURLUPART_SCHEME));
  if (scheme != "http" && scheme != "https") {
    return std::nullopt;
  }
  const std::string host = to_lower(url_part(url.get(), CURLUPART_HOST));
  const std::string port = url_part(url.get(), CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
  return Url{.text = url_part(url.get(), CURLUPART_URL),
             .origin = fmt::format("{}://{}{}{}", scheme, host, port.empty() ? "" : ":", port)};
}

std::string through_endpoint(const std::string& address, const std::string& endpoint) {
  return address.starts_with(fmt::format("{}/", kDefaultEndpoint)) ? endpoint + address.substr(kDefaultEndpoint.size())
                                                                   : address;
}

}  // namespace stoker::hub
