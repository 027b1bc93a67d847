#include <c10/util/Type.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/data/nested.h>

namespace stoker::detail {

void fail_on_other_value(const std::type_info& type) {
  throw DataError(
      fmt::format("recursively_apply met a value of type {}, which is neither a leaf nor a container; widen the leaf "
                  "test, or turn strict off",
                  c10::demangle(type.name())));
}

}  // namespace stoker::detail
