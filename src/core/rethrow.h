#pragma once

#include <exception>
#include <string>
#include <string_view>

namespace stoker {

/// The message of the exception being handled, without LibTorch's stack trace.
std::string current_error_message();

/// Throws an `E` that says what was being done, with the exception being handled nested in it.
template <class E>
[[noreturn]] void rethrow_as(std::string_view doing) {
  std::throw_with_nested(E(std::string(doing) + ": " + current_error_message()));
}

}  // namespace stoker
