#include "mlflow/remote_run.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include <fmt/format.h>

#include "core/json/json_values.h"
#include "core/messages/text.h"
#include "io/files/encoding.h"

namespace stoker::mlflow {
namespace {

using nlohmann::json;

constexpr const char* kKeyTag = "stoker.run_key";

/// A name that MLflow refuses would take its whole batch with it. "recall@10" becomes "recall_at_10".
std::string allowed_name(std::string_view name) {
  std::string allowed;
  for (const char c : name) {
    const bool is_between_words = !allowed.empty() && allowed.back() != '/' && allowed.back() != '.';
    if (percent_encode({&c, 1}, " /").size() == 1 && c != '~' && (is_between_words || (c != '/' && c != '.'))) {
      allowed += c;
    } else {
      allowed += c == '@' ? "_at_" : fmt::format("_{:02x}", static_cast<unsigned char>(c));
    }
  }
  allowed.resize(std::min<size_t>(allowed.size(), 200));
  return allowed.empty() || allowed.back() == '/' ? allowed + "_" : allowed;
}

std::string allowed_text(std::string_view text) {
  return with_valid_utf8(text.substr(0, 5000));
}

std::string find_or_create_experiment(Client& client, const std::string& name) {
  try {
    const json found = client.call("GET", "mlflow/experiments/get-by-name?experiment_name=" + percent_encode(name));
    return read_member<std::string>(member(found, "experiment"), "experiment_id");
  } catch (const Refusal& refusal) {
    if (refusal.code() != "RESOURCE_DOES_NOT_EXIST") {
      throw;
    }
  }
  return read_member<std::string>(client.post("mlflow/experiments/create", {{"name", name}}), "experiment_id");
}

}  // namespace

int64_t milliseconds_now() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now().time_since_epoch()).count();
}

RemoteRun::RemoteRun(Client& client, const RunIdentity& identity)
    : client_(&client), experiment_id_(find_or_create_experiment(client, identity.experiment)) {
  const json found = client
                         .post("mlflow/runs/search",
                               {{"experiment_ids", json::array({experiment_id_})},
                                {"filter", fmt::format("tags.`{}` = '{}'", kKeyTag, percent_encode(identity.key))},
                                {"max_results", 1}})
                         .value("runs", json::array());
  const json run = !found.empty()
                       ? found.front()
                       : member(client.post("mlflow/runs/create",
                                            {{"experiment_id", experiment_id_},
                                             {"run_name", allowed_text(identity.name)},
                                             {"start_time", milliseconds_now()},
                                             {"tags", json::array({{{"key", kKeyTag}, {"value", identity.key}}})}}),
                                "run");
  id_ = read_member<std::string>(member(run, "info"), "run_id");
  artifact_uri_ = member(run, "info").value("artifact_uri", "");
  const json data = run.value("data", json::object());
  for (const json& parameter : data.value("params", json::array())) {
    parameters_[read_member<std::string>(parameter, "key")] = parameter.value("value", "");
  }
  for (const json& latest : data.value("metrics", json::array())) {
    last_steps_[read_member<std::string>(latest, "key")] = read_json_as<int64_t>(latest.value("step", json(0)), "step");
  }
}

std::string RemoteRun::page() const {
  return fmt::format("{}/#/experiments/{}/runs/{}", client_->address(), experiment_id_, id_);
}

/// MLflow lets no parameter change, so one that a resumed run has changed becomes a tag.
void RemoteRun::log_settings(const JsonObject& settings) {
  json parameters = json::array();
  json changes = json::array();
  for (const auto& item : settings.json().items()) {
    const std::string name = allowed_name(item.key());
    const std::string value = allowed_text(as_plain_text(item.value()));
    if (const auto known = parameters_.find(name); known == parameters_.end()) {
      parameters.push_back({{"key", name}, {"value", value}});
    } else if (known->second != value) {
      changes.push_back({{"key", "resumed." + name}, {"value", value}});
    }
  }
  constexpr ptrdiff_t kMaxSettings = 100;
  for (const auto& [kind, all] : {std::pair("params", parameters), {"tags", changes}}) {
    for (auto first = all.begin(); first != all.end();) {
      const auto last = first + std::min(kMaxSettings, all.end() - first);
      log_batch(kind, json(std::exchange(first, last), last));
    }
  }
}

void RemoteRun::log_metrics(std::span<const MetricPoint> points) {
  json metrics = json::array();
  for (const MetricPoint& point : points) {
    const std::string name = allowed_name(point.name);
    if (const auto last = last_steps_.find(name); last == last_steps_.end() || point.step > last->second) {
      metrics.push_back({{"key", name},
                         {"value", number_to_json(point.value)},
                         {"step", point.step},
                         {"timestamp", point.milliseconds}});
    }
  }
  log_batch("metrics", metrics);
}

void RemoteRun::log_batch(const char* kind, const json& entries) {
  if (!entries.empty()) {
    client_->post("mlflow/runs/log-batch", {{"run_id", id_}, {kind, entries}});
  }
}

void RemoteRun::log_report(std::string_view html) {
  // The address may name the server too, which is then taken to be this one.
  constexpr std::string_view kScheme = "mlflow-artifacts:";
  if (!artifact_uri_.starts_with(kScheme)) {
    throw Refusal("the server does not serve this experiment's artifacts, so it gets no report", "");
  }
  std::string path = artifact_uri_.substr(kScheme.size());
  path.erase(0, path.starts_with("//") ? path.find('/', 2) : 0);
  client_->call("PUT", "mlflow-artifacts/artifacts" + percent_encode(path, "/") + "/report.html", html, "text/html");
}

void RemoteRun::set_status(const std::string& status, const std::string& stop_message) {
  json update = {{"run_id", id_}, {"status", status}};
  if (status != "RUNNING") {
    update["end_time"] = milliseconds_now();
    log_batch("tags", json::array({{{"key", "stoker.stop_message"}, {"value", allowed_text(stop_message)}}}));
  }
  client_->post("mlflow/runs/update", update);
}

}  // namespace stoker::mlflow
