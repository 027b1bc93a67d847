// tests/interop/test_mlflow.py runs the tracker against a real server.

#include <nlohmann/json.hpp>

#include <stoker/mlflow/tracker.h>

#include "hub/mock_server.h"
#include "support/models.h"

namespace stoker::test {
namespace {

MockReply answer_as_mlflow(const MockRequest& request) {
  if (request.target.find("get-by-name") != std::string::npos) {
    return {.body = R"({"experiment": {"experiment_id": "7"}})"};
  }
  const bool creates = request.target.ends_with("runs/create");
  return {.body = creates ? R"({"run": {"info": {"run_id": "r", "artifact_uri": "mlflow-artifacts:/7/r/artifacts"}}})"
                          : "{}"};
}

TrainerConfig tracked_config(const std::string& folder, const MockServer& server, const LogCapture& log,
                             double flush_seconds) {
  TrainerConfig config = saving_config(folder, {{"report_to", "html"}, {"log_level", "info"}});
  config.callbacks = {mlflow::make_tracker({.tracking_uri = server.url() + "/", .flush_seconds = flush_seconds})};
  config.logger = log.logger();
  return config;
}

std::vector<int64_t> steps_sent(const MockServer& server, const std::string& name) {
  std::vector<int64_t> steps;
  for (const MockRequest& request : server.requests("log-batch")) {
    for (const nlohmann::json& metric : nlohmann::json::parse(request.body).value("metrics", nlohmann::json::array())) {
      if (metric.at("key") == name) {
        steps.push_back(metric.at("step").get<int64_t>());
      }
    }
  }
  return steps;
}

TEST(Mlflow, GetsEverythingOnceAServerThatWasDownAnswers) {
  const TempFolder folder;
  const LogCapture log;
  std::atomic<bool> is_up = false;
  const MockServer server(
      [&](const MockRequest& request) { return is_up ? answer_as_mlflow(request) : MockReply{.status = 503}; });
  {
    Trainer trainer(tracked_config(folder.path(), server, log, 60));
    trainer.add_callback(at_event("train_end", [&](const CallbackContext&) { is_up = true; }));
    trainer.train();
    trainer.log({{"recall@10", 1}});
  }
  EXPECT_THAT(steps_sent(server, "loss"), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9));
  EXPECT_THAT(steps_sent(server, "recall_at_10"), ElementsAre(9));
  EXPECT_THAT(server.requests("runs/update").back().body, HasSubstr("FINISHED"));
  EXPECT_EQ(server.requests("PUT /api/2.0/mlflow-artifacts/artifacts/7/r/artifacts/report.html").back().body,
            read_bytes(folder / "report.html"));
}

TEST(Mlflow, ASilentServerHoldsUpNoStep) {
  const LogCapture log;
  const MockServer server([](const MockRequest& /*request*/) { return MockReply{.is_silent = true}; });
  EXPECT_EQ(Trainer(tracked_config("", server, log, 0)).train().global_step, 9);
  EXPECT_EQ(log.count("has not taken all of the run"), 1);
}

TEST(Mlflow, ARefusedBatchOrReportDoesNotBlockTheRest) {
  const TempFolder folder;
  const LogCapture log;
  const MockServer server([](const MockRequest& request) {
    if (request.method == "PUT") {
      return MockReply{.status = 403};
    }
    const bool has_settings = request.body.find("\"params\"") != std::string::npos;
    return has_settings ? MockReply{.status = 400, .body = R"({"error_code": "BAD", "message": "too long"})"}
                        : answer_as_mlflow(request);
  });
  Trainer(tracked_config(folder.path(), server, log, 60)).train();
  EXPECT_EQ(log.count("status 403"), 1);
  EXPECT_EQ(log.count("too long"), 1);
  EXPECT_EQ(steps_sent(server, "loss").size(), 9U);
}

TEST(Mlflow, NeedsTheAddressOfAServer) {
  EXPECT_TRUE(fails<ArgumentError>([] { mlflow::make_tracker({.tracking_uri = "./mlruns"}); }, {"mlflow server"}));
}

}  // namespace
}  // namespace stoker::test
