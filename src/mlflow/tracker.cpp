#include <algorithm>
#include <mutex>
#include <random>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/saved_state.h>
#include <stoker/mlflow/tracker.h>

#include "core/arguments/argument_table.h"
#include "core/messages/range.h"
#include "core/messages/text.h"
#include "mlflow/outbox.h"

namespace stoker::mlflow {
namespace {

std::optional<std::string> tracking_uri_in(const Options& options) {
  return options.tracking_uri ? options.tracking_uri : hub::variable({"MLFLOW_TRACKING_URI"});
}

Server server_for(const Options& options) {
  const std::optional<std::string> uri = tracking_uri_in(options);
  if (!uri) {
    throw ArgumentError("the MLflow tracker needs a server; set MLFLOW_TRACKING_URI to its address");
  }
  return Server::at(*uri);
}

std::string new_run_key() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

class MlflowTracker final : public Tracker {
 public:
  explicit MlflowTracker(const Options& options)
      : server_(server_for(options)),
        experiment_(options.experiment_name.value_or(hub::variable({"MLFLOW_EXPERIMENT_NAME"}).value_or("Default"))),
        run_name_(options.run_name),
        flush_limit_(Range::between(0, 1e6).check("flush_seconds", options.flush_seconds)) {}
  MlflowTracker(const MlflowTracker&) = delete;
  MlflowTracker& operator=(const MlflowTracker&) = delete;
  ~MlflowTracker() override { close(); }

  void on_train_begin(const CallbackContext& context) override {
    const TrainerState& state = context.state;
    logger_ = context.logger;
    if (!outbox_ || state.resumed || !state.incremental_logging) {
      close();
      key_ = state.resumed && !saved_key_.empty() ? saved_key_ : new_run_key();
      const std::string& folder = context.args.output_dir;
      report_ = folder.empty() ? "" : std::filesystem::path(folder) / "report.html";
      outbox_ = std::make_unique<Outbox>(server_, RunIdentity{experiment_, run_name_.value_or(folder), key_});
      outbox_->add_settings(settings_of(context.args));
      for (const Metrics& entry : state.log_history) {  // An earlier process may have died before it had sent them.
        outbox_->add_metrics(entry);
      }
    }
    status_ = "FAILED";
    outbox_->add_status("RUNNING", "");
  }

  void on_step_end(const CallbackContext& context) override {
    if (outbox_) {
      outbox_->report(context.logger);
    }
  }

  void on_log(const CallbackContext& context, const Metrics& logs) override {
    if (outbox_) {
      outbox_->add_metrics(logs);
    } else {
      context.logger.info("MLflow gets these metrics only if this Trainer goes on to train");
    }
  }

  void on_save(const CallbackContext& /*context*/, const std::filesystem::path& /*checkpoint*/) override {
    if (const auto now = std::chrono::steady_clock::now(); outbox_ && now >= next_report_) {
      outbox_->add_report(report_);
      next_report_ = now + std::chrono::minutes(1);
    }
  }

  void on_train_end(const CallbackContext& context) override {
    status_ = context.state.interrupted ? "KILLED" : "FINISHED";
  }

  void on_cleanup(const CallbackContext& context) noexcept override try {
    if (outbox_) {
      outbox_->add_status(status_, context.state.stop_message);
      flush();
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch): a tracker must not hide why a run has ended.
  }

  std::string state_key() const override { return "stoker::mlflow::Tracker"; }
  void save_state(SavedState& state) const override { state.values = {{"run_key", key_}}; }
  void load_state(const SavedState& state) override { saved_key_ = state.values.get<std::string>("run_key"); }

 private:
  bool flush() {
    outbox_->add_report(report_);
    const bool is_sent = outbox_->flush(flush_limit_);
    outbox_->report(logger_);
    return is_sent;
  }

  /// An evaluation after the run still belongs to it, so the outbox stays open until now.
  void close() noexcept try {
    if (outbox_ && !flush()) {
      logger_.warn(fmt::format("{} has not taken all of the run; resuming the run sends the rest", server_.url.origin));
    }
    outbox_.reset();
  } catch (...) {
    outbox_.reset();
  }

  Server server_;
  std::string experiment_;
  std::optional<std::string> run_name_;
  std::chrono::duration<double> flush_limit_;

  Logger logger_;
  std::string key_;
  std::string saved_key_;
  std::string status_;
  std::filesystem::path report_;
  std::chrono::steady_clock::time_point next_report_;
  std::unique_ptr<Outbox> outbox_;
};

}  // namespace

std::shared_ptr<Tracker> make_tracker(const Options& options) {
  return std::make_shared<MlflowTracker>(options);
}

void register_tracker() {
  static std::once_flag once;
  std::call_once(once, [] {
    tracker_registry().add("mlflow", [](OptionReader& /*options*/, const TrainingArguments& args) {
      // "all" means the trackers that can be had, so it needs no server.
      const bool is_named =
          std::ranges::any_of(args.report_to, [](const std::string& name) { return to_lower(trim(name)) == "mlflow"; });
      return is_named || tracking_uri_in({}) ? make_tracker() : nullptr;
    });
  });
}

}  // namespace stoker::mlflow
