#include "mlflow/outbox.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/messages/rethrow.h"
#include "io/files/file.h"

namespace stoker::mlflow {
namespace {

/// With full batches, this is a million points, in about 60 MB.
constexpr size_t kMaxLetters = 1000;
constexpr size_t kMaxNotes = 20;
constexpr uint64_t kMaxReportBytes = 200'000'000;

}  // namespace

Outbox::Outbox(Server server, RunIdentity identity)
    : identity_(std::move(identity)), client_(std::move(server), is_stopping_), thread_(&Outbox::work, this) {}

Outbox::~Outbox() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Outbox::add_settings(JsonObject settings) {
  add({.action = [settings = std::move(settings)](RemoteRun& run) { run.log_settings(settings); }});
}

void Outbox::add_report(std::filesystem::path path) {
  if (is_file(path)) {
    add({.action =
             [path = std::move(path)](RemoteRun& run) {
               run.log_report(is_file(path) ? InputFile(path).read_rest(kMaxReportBytes) : "");
             },
         .is_report = true});
  }
}

void Outbox::add_status(std::string status, std::string stop_message) {
  add({.action = [status = std::move(status), message = std::move(stop_message)](RemoteRun& run) {
    run.set_status(status, message);
  }});
}

void Outbox::add(Letter letter) {
  const std::scoped_lock lock(mutex_);
  if (!letter.is_report || std::ranges::none_of(waiting_, &Letter::is_report)) {
    waiting_.push_back(std::move(letter));
  }
  changed_.notify_all();
}

void Outbox::add_metrics(const Metrics& entry) {
  const int64_t step = std::llround(entry.at("step"));
  const int64_t now = milliseconds_now();
  std::unique_lock lock(mutex_);
  bool has_dropped = false;
  for (const auto& [name, value] : entry) {
    if (name == "step") {
      continue;
    }
    if (waiting_.empty() || waiting_.back().action || waiting_.back().points.size() == RemoteRun::kMaxPoints) {
      waiting_.emplace_back();
    }
    waiting_.back().points.push_back({name, value, step, now});
    if (waiting_.size() > kMaxLetters) {
      waiting_.erase(std::ranges::find_if(waiting_, [](const Letter& letter) { return !letter.action; }));
      has_dropped = true;
    }
  }
  lock.unlock();
  changed_.notify_all();
  if (has_dropped) {
    note(LogLevel::Warning, "a million metrics are waiting for MLflow, so the oldest are dropped");
  }
}

bool Outbox::flush(std::chrono::duration<double> limit) {
  std::unique_lock lock(mutex_);
  is_urgent_ = true;
  changed_.notify_all();
  const bool is_sent = changed_.wait_for(lock, has_timed_out_ ? std::chrono::duration<double>::zero() : limit,
                                         [this] { return waiting_.empty() && !is_sending_; });
  is_urgent_ = false;
  has_timed_out_ = !is_sent;
  return is_sent;
}

void Outbox::work() {
  using std::chrono::milliseconds;
  milliseconds delay(0);
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return is_stopping_ || !waiting_.empty(); });
    if (is_stopping_) {
      return;
    }
    Letter letter = std::move(waiting_.front());
    waiting_.pop_front();
    is_sending_ = true;
    lock.unlock();
    const bool is_done = send(letter);
    lock.lock();
    is_sending_ = false;
    has_timed_out_ &= !is_done;
    changed_.notify_all();
    if (is_done) {  // A pause lets points gather, so that a run which logs every step makes few requests.
      delay = milliseconds(0);
      changed_.wait_for(lock, milliseconds(waiting_.size() > 1 ? 0 : 1000),
                        [this] { return is_stopping_ || is_urgent_; });
    } else {
      waiting_.push_front(std::move(letter));
      delay = std::clamp(2 * delay, milliseconds(250), milliseconds(is_urgent_ ? 250 : 10'000));
      changed_.wait_for(lock, delay,
                        [this, was_urgent = is_urgent_] { return is_stopping_ || (is_urgent_ && !was_urgent); });
    }
  }
}

bool Outbox::send(const Letter& letter) try {
  const bool is_new = !run_;
  auto& run = run_ ? *run_ : run_.emplace(client_, identity_);
  if (is_new) {
    note(LogLevel::Info, "MLflow shows the run at " + run.page());
  }
  try {
    letter.action ? letter.action(run) : run.log_metrics(letter.points);
  } catch (const Refusal& refusal) {
    note(LogLevel::Warning, fmt::format("MLflow has refused a part of the run: {}", refusal.what()));
  }
  if (std::exchange(is_failing_, false)) {
    note(LogLevel::Info, "MLflow answers again, and gets what it has missed");
  }
  return true;
} catch (const std::exception&) {
  if (!std::exchange(is_failing_, true)) {
    note(LogLevel::Warning, "the run goes on, and keeps its metrics until MLflow answers: " + current_error_message());
  }
  return false;
}

void Outbox::note(LogLevel level, const std::string& text) {
  const std::scoped_lock lock(mutex_);
  if (noted_.size() < kMaxNotes && noted_.insert(text).second) {
    notes_.emplace_back(level, text);
  }
}

void Outbox::report(const Logger& logger) {
  std::unique_lock lock(mutex_);
  const auto notes = std::exchange(notes_, {});
  lock.unlock();
  for (const auto& [level, text] : notes) {
    logger.log(level, text);
  }
}

}  // namespace stoker::mlflow
