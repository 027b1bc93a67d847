#include "core/rethrow.h"

#include <c10/util/Exception.h>

namespace stoker {

std::string current_error_message() {
  try {
    throw;
  } catch (const c10::Error& error) {
    return error.what_without_backtrace();
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

}  // namespace stoker
