#include "train/parallel/in_place_watch.h"

#include <memory>

#include <ATen/core/function_schema.h>
#include <ATen/record_function.h>

namespace stoker {
namespace {

thread_local uint64_t in_place_operations = 0;

std::unique_ptr<at::ObserverContext> count_if_in_place(const at::RecordFunction& call) {
  const auto schema = call.operator_schema();
  in_place_operations += schema && schema->is_mutable() ? 1 : 0;
  return nullptr;
}

}  // namespace

InPlaceWatch::InPlaceWatch()
    : handle_(at::addThreadLocalCallback(
          at::RecordFunctionCallback(count_if_in_place).scopes({at::RecordScope::FUNCTION}))),
      seen_before_(in_place_operations) {}

InPlaceWatch::~InPlaceWatch() {
  at::removeCallback(handle_);
}

bool InPlaceWatch::saw_any() const {
  return in_place_operations != seen_before_;
}

}  // namespace stoker
