#include "core/messages/class_name.h"

#include <regex>
#include <utility>
#include <vector>

namespace stoker {

std::string portable_class_name(std::string name) {
  // No compiler's name is this long, and `std::regex` recurses for each character.
  constexpr size_t kLongest = 2000;
  static const std::vector<std::pair<std::regex, const char*>> rewrites = {
      {std::regex(R"(\b(class|struct|enum|union) | __ptr64|__(1|cxx11)::|\[abi:\w+\])"), ""},
      // MSVC quotes a scope that has no name, and the others end it with parentheses. Each becomes an "@".
      {std::regex(R"(`[^`']*'|\([^()]*\)( const)?|\bmain(?=::))"), "@"},
      {std::regex(R"([\w:@]*@::| )"), ""},
      {std::regex("__int64|longlong"), "long"}};
  for (const auto& [pattern, replacement] : rewrites) {
    name = name.size() > kLongest ? name : std::regex_replace(name, pattern, replacement);
  }
  return name;
}

}  // namespace stoker
