#include <nlohmann/json.hpp>

#include "support/models.h"

namespace stoker::test {
namespace {

using nlohmann::json;

json reference() {
  return json::parse(read_bytes(source_path("tests/reference/schedules.json")));
}

std::shared_ptr<Scheduler> scheduler_of(const json& recorded, double rate) {
  return get_scheduler({recorded["name"], JsonObject::from_json(recorded["options"])},
                       {.num_warmup_steps = recorded["warmup"].get<int64_t>(),
                        .num_training_steps = recorded["total"].get<int64_t>(),
                        .learning_rate = rate});
}

TEST(Schedules, AgreeWithHuggingFace) {
  const json recorded = reference();
  const double rate = recorded["rate"];
  std::set<std::string> covered = {"reduce_lr_on_plateau"};
  for (const json& curve : recorded["curves"]) {
    const auto scheduler = scheduler_of(curve, rate);
    for (const double expected : curve["rates"]) {
      EXPECT_NEAR(rate * scheduler->factor(), expected, 1e-12)
          << curve["name"] << curve["options"] << " at " << scheduler->steps_taken();
      scheduler->step();
    }
    covered.insert(curve["name"].get<std::string>());
  }
  EXPECT_EQ(covered.size(), 10U);
}

TEST(Schedules, ThePlateauAgreesWithHuggingFaceAcrossASaveAtEveryReading) {
  const json recorded = reference();
  const double rate = recorded["rate"];
  ASSERT_FALSE(recorded["plateaus"].empty());
  for (const json& plateau : recorded["plateaus"]) {
    auto scheduler = scheduler_of(plateau, rate);
    for (size_t i = 0; const double reading : recorded["readings"]) {
      EXPECT_NEAR(rate * scheduler->factor(), plateau["rates"][i].get<double>(), 1e-12) << plateau["options"] << i;
      scheduler->observe({.value = reading});
      SavedState state;
      scheduler->save_state(state);
      scheduler = scheduler_of(plateau, rate);
      scheduler->load_state({.values = JsonObject::parse(state.values.dump())});
      ++i;
    }
  }
}

TEST(Schedules, ThePlateauFollowsTheMetricsDirection) {
  const auto scheduler = get_scheduler({"reduce_lr_on_plateau", {{"patience", 0}}});
  for (const double accuracy : {0.5, 0.6, 0.7}) {
    scheduler->observe({.value = accuracy, .greater_is_better = true});
  }
  EXPECT_EQ(scheduler->factor(), 1);
  scheduler->observe({.value = NAN, .greater_is_better = true});
  EXPECT_DOUBLE_EQ(scheduler->factor(), 0.1);
}

TEST(Schedules, CyclesCanBeCountedPerEpoch) {
  const auto scheduler = get_scheduler({"cosine_with_restarts", {{"num_cycles_per_epoch", 1}}},
                                       {.num_warmup_steps = 0, .num_training_steps = 8, .steps_per_epoch = 4});
  EXPECT_TRUE(are_close({scheduler->factor_at(2), scheduler->factor_at(4), scheduler->factor_at(6)}, {0.5, 1, 0.5}));
}

TEST(Schedules, AWarmUpAsLongAsTheRunStaysFinite) {
  for (const char* name : {"linear", "cosine", "polynomial", "cosine_with_restarts"}) {
    const auto scheduler = get_scheduler(name, {.num_warmup_steps = 4, .num_training_steps = 4, .learning_rate = 1});
    EXPECT_EQ(scheduler->factor_at(3), 0.75);
    EXPECT_TRUE(std::isfinite(scheduler->factor_at(4))) << name;
  }
}

TEST(GetScheduler, NamesWhatIsMissingOrWrong) {
  const auto get = [](const Spec& spec, const SchedulerOptions& run) { return [=] { get_scheduler(spec, run); }; };
  const SchedulerOptions run{.num_warmup_steps = 2, .num_training_steps = 10};
  EXPECT_TRUE(fails<ArgumentError>(get("linear", {.num_training_steps = 10}), {"'linear'", "num_warmup_steps"}));
  EXPECT_TRUE(fails<ArgumentError>(get("cosine", {.num_warmup_steps = 2}), {"num_training_steps"}));
  EXPECT_TRUE(fails<ArgumentError>(get("polynomial", run), {"learning_rate"}));
  EXPECT_TRUE(fails<ArgumentError>(get("cosine_with_min_lr", run), {"min_lr", "min_lr_rate"}));
  EXPECT_TRUE(fails<ArgumentError>(get({"cosine_with_min_lr", {{"minlr", 0.1}}}, run), {"did you mean 'min_lr'"}));
  EXPECT_TRUE(fails<ArgumentError>(get("warmup_stable_decay", run), {"num_decay_steps"}));
  EXPECT_TRUE(fails<ArgumentError>(get({"warmup_stable_decay", {{"num_decay_steps", 9}}}, run), {"fit"}));
  EXPECT_TRUE(fails<ArgumentError>(get({"cosine", {{"num_cycles_per_epoch", 1}}}, run), {"steps_per_epoch"}));
  EXPECT_TRUE(fails<ArgumentError>(get({"cosine", {{"num_cycles", -1}}}, run), {"num_cycles", "above 0"}));
  EXPECT_EQ(get_scheduler("constant")->factor(), 1);
}

}  // namespace
}  // namespace stoker::test
