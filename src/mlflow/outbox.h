#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <stoker/core/logger.h>
#include <stoker/core/metrics.h>

#include "mlflow/remote_run.h"

namespace stoker::mlflow {

/// Keeps what one run has to tell the server, and sends it in order on a thread of its own, however long that takes.
class Outbox {
 public:
  Outbox(Server server, RunIdentity identity);
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  /// Abandons what is left.
  ~Outbox();

  void add_settings(JsonObject settings);
  void add_metrics(const Metrics& entry);
  /// The file is read when its turn comes.
  void add_report(std::filesystem::path path);
  void add_status(std::string status, std::string stop_message);

  /// Waits until all is sent, for at most that long, and not at all if nothing was sent since a wait ran out. Returns
  /// whether all is sent.
  bool flush(std::chrono::duration<double> limit);
  /// Logs what has happened since the last call, on the caller's thread: the host's logger may not be safe on another.
  void report(const Logger& logger);

 private:
  /// A letter is a batch of points, or else an action.
  struct Letter {
    std::vector<MetricPoint> points{};
    std::function<void(RemoteRun&)> action{};
    bool is_report = false;
  };

  void add(Letter letter);
  void work();
  /// Returns false if the letter must be tried again.
  bool send(const Letter& letter);
  /// Each text is noted only once.
  void note(LogLevel level, const std::string& text);

  RunIdentity identity_;
  std::atomic<bool> is_stopping_ = false;
  // Only the thread uses these three.
  Client client_;
  std::optional<RemoteRun> run_;
  bool is_failing_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Letter> waiting_;
  bool is_sending_ = false;
  bool is_urgent_ = false;
  bool has_timed_out_ = false;
  std::set<std::string> noted_;
  std::vector<std::pair<LogLevel, std::string>> notes_;
  std::thread thread_;
};

}  // namespace stoker::mlflow
