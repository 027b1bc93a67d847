#include <utility>

#include <fmt/format.h>

#include <stoker/hub/push_callback.h>
#include <stoker/train/trainer.h>

#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "hub/push_queue.h"
#include "runtime/platform/paths.h"

namespace stoker::hub {
namespace {

std::string model_name_of(const TrainingArguments& args) {
  if (args.hub_model_id) {
    return *args.hub_model_id;
  }
  if (args.output_dir.empty()) {
    throw ArgumentError("there is no output_dir to name the repository after");
  }
  const std::filesystem::path folder = std::filesystem::absolute(args.output_dir).lexically_normal();
  return to_utf8((folder.has_filename() ? folder : folder.parent_path()).filename());
}

/// `PushQueue` uploads a copy, since training goes on and checkpoints are rotated away.
void queue_push(PushQueue& queue, const CallbackContext& context, std::string_view stage) {
  const TrainingArguments& args = context.args;
  const int64_t step = context.state.logged_step();
  try {
    auto folder = std::make_unique<StagingFolder>(args.output_dir.empty() ? std::filesystem::temp_directory_path()
                                                                          : std::filesystem::path(args.output_dir));
    context.trainer.save_model(folder->path());
    std::string message(trim(args.hub_commit_message.value_or("")));
    queue.add({.folder = std::move(folder),
               .message = message.empty() ? fmt::format("{}, step {}", stage, step) : std::move(message),
               .step = step});
  } catch (const std::exception&) {
    context.logger.warn(fmt::format("saving step {} for the Hub failed: {}", step, current_error_message()));
  }
}

}  // namespace

PushCallback::PushCallback(ConnectionOptions connection) : connection_(std::move(connection)) {}

PushCallback::~PushCallback() = default;

void PushCallback::on_train_begin(const CallbackContext& context) {
  queue_.reset();
  if (!context.args.push_to_hub) {
    return;
  }
  const UploadOptions options{.revision = context.args.hub_revision.value_or("main"),
                              .private_repo = context.args.hub_private_repo,
                              .connection = connection_};
  std::string model;
  try {  // Every rank does this, so that all stop together.
    model = model_name_of(context.args);
    check_destination(model, options.revision);
  } catch (const ArgumentError&) {
    rethrow_as<ArgumentError>("push_to_hub needs another hub_model_id or hub_revision");
  }
  if (!context.state.is_world_process_zero) {
    return;
  }
  try {
    queue_ = std::make_unique<PushQueue>(model, options);
  } catch (const Error& error) {
    context.logger.warn(fmt::format("this run will push nothing to '{}': {}", model, error.what()));
  }
}

void PushCallback::on_step_end(const CallbackContext& context) {
  if (queue_) {
    queue_->report(context.logger);
  }
}

void PushCallback::on_save(const CallbackContext& context, const std::filesystem::path& /*checkpoint*/) {
  if (queue_ && context.args.hub_strategy == HubStrategy::EverySave) {
    queue_push(*queue_, context, "Training in progress");
  }
}

void PushCallback::on_epoch_end(const CallbackContext& context) {
  if (queue_ && context.args.hub_strategy == HubStrategy::Epoch) {
    queue_push(*queue_, context, "Training in progress");
  }
}

void PushCallback::on_train_end(const CallbackContext& context) {
  if (!queue_) {
    return;
  }
  if (!context.state.interrupted) {  // An interrupted run has no final weights.
    queue_push(*queue_, context, "End of training");
  }
  context.logger.info("waiting for the uploads to the Hub");
  queue_->wait(context.logger);
  queue_.reset();
}

void PushCallback::on_cleanup(const CallbackContext& context) noexcept {
  if (queue_) {
    queue_->report(context.logger);
    queue_.reset();
  }
}

}  // namespace stoker::hub
