#include "train/model_call.h"

#include <algorithm>
#include <array>
#include <new>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/rethrow.h"

namespace stoker {
namespace {

/// Only CUDA's allocator has an exception of its own for it, and TorchScript turns even that into text.
bool tells_of_no_memory(const std::exception& error) {
  constexpr auto kSigns = std::to_array<std::string_view>({"out of memory", "can't allocate memory",
                                                           "not enough memory", "Invalid buffer size",
                                                           "CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED"});
  const std::string message = current_error_message();
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
         std::ranges::any_of(kSigns, [&](std::string_view sign) { return message.find(sign) != std::string::npos; });
}

}  // namespace

ModelOutput call_model(std::string_view activity, const Batch& batch,
                       const std::function<ModelOutput(const Batch&)>& step) {
  try {
    return step(batch);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    if (tells_of_no_memory(error)) {
      const char* remedy = activity == "training" ? "set auto_find_batch_size or gradient_checkpointing, or lower the"
                                                  : "lower the evaluation's";
      rethrow_as<OutOfMemoryError>(
          fmt::format("memory ran out in {} on the batch {}; {} batch size", activity, describe(batch), remedy));
    }
    if (dynamic_cast<const c10::Error*>(&error) == nullptr) {
      throw;
    }
    const bool lacks_gradients =
        activity != "training" && current_error_message().find("not require grad") != std::string::npos;
    rethrow_as<ModelError>(fmt::format("the model failed in {} on the batch {}{}", activity, describe(batch),
                                       lacks_gradients ? " (to differentiate there, set eval_with_gradients)" : ""));
  }
}

}  // namespace stoker
