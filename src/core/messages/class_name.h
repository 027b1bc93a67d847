#pragma once

#include <string>

namespace stoker {

/// Returns one spelling for the names that MSVC, GCC and Clang give a class, so that state which is stored under such a
/// name moves between compilers. It drops the scopes of functions and of anonymous namespaces.
std::string portable_class_name(std::string name);

}  // namespace stoker
