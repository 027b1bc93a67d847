#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace app {

std::string lower_case(std::string_view text);
/// Returns a file's extension in lower case, with its dot.
std::string extension_of(const std::string& path);
/// Joins the first few names, as in "a, b, c and 12 more".
std::string first_of(const std::vector<std::string>& names);
/// Cuts at commas, trims the parts, and leaves out empty ones.
std::vector<std::string> split_at_commas(std::string_view text);

}  // namespace app
