#include <future>
#include <set>
#include <thread>

#include "support/models.h"

namespace stoker::test {
namespace {

SearchOptions bowl_options(const std::string& folder, int64_t trials) {
  return {.args = {.output_dir = folder, .log_level = LogLevel::Error},
          .space = {{"x", FloatRange{1e-3, 1e3, true}}, {"n", IntRange{-10, 10}}, {"kind", Choices{"a", "b", "c"}}},
          .n_trials = trials};
}

double bowl(Trial& trial) {
  return std::pow(std::log10(trial.get<double>("x")) - 1, 2) + std::pow((trial.get<double>("n") - 3) / 4, 2) +
         (trial.get<std::string>("kind") == "b" ? 0 : 1);
}

std::vector<std::string> values_of(const SearchResult& result) {
  std::vector<std::string> values(result.trials.size());
  std::ranges::transform(result.trials, values.begin(), [](const TrialResult& trial) { return trial.values.dump(); });
  return values;
}

double best_of(const SearchResult& result) {
  return result.best.value_or(TrialResult()).objective.value_or(NAN);
}

int64_t count_state(const SearchResult& result, TrialState state) {
  return std::ranges::count(result.trials, state, &TrialResult::state);
}

TEST(Search, TpeFindsFarBetterPointsThanChance) {
  std::map<SearchSampler, double> sums;
  for (int64_t seed = 0; seed < 10; ++seed) {
    for (const SearchSampler sampler : {SearchSampler::Tpe, SearchSampler::Random}) {
      SearchOptions options = bowl_options("", 50);
      options.sampler = sampler;
      options.seed = seed;
      sums[sampler] += best_of(hyperparameter_search(bowl, options));
    }
  }
  EXPECT_LT(sums[SearchSampler::Tpe], sums[SearchSampler::Random] / 2);
}

TEST(Search, AGridTriesEachPointOnceInEitherDirection) {
  SearchOptions options{.args = bowl_options("", 1).args,
                        .space = {{"x", Choices{1.0, 10.0}}, {"n", IntRange{2, 4}}, {"kind", Choices{"a", "b"}}},
                        .sampler = SearchSampler::Grid};
  const SearchResult result = hyperparameter_search(bowl, options);
  const std::vector<std::string> values = values_of(result);
  EXPECT_EQ(std::set(values.begin(), values.end()).size(), 12U);
  EXPECT_EQ(values.size(), 12U);
  EXPECT_EQ(best_of(result), 0);
  options.metric = "reward";
  EXPECT_EQ(best_of(hyperparameter_search(bowl, options)), 2 + (1.0 / 16));
}

TEST(Search, AFailedTrialIsRecordedAndOnlyAllOfThemEndIt) {
  const TempFolder folder;
  const auto always = [](Trial& /*trial*/) -> double { throw std::runtime_error("no such file"); };
  EXPECT_TRUE(fails<Error>([&] { hyperparameter_search(always, bowl_options(folder.path(), 3)); },
                           {"no trial", "no such file"}));
  const auto sometimes = [&](Trial& trial) {
    if (trial.number() == 1) {
      return always(trial);
    }
    return trial.number() == 2 ? NAN : bowl(trial);
  };
  const SearchResult result = hyperparameter_search(sometimes, bowl_options(folder.path(), 14));
  EXPECT_EQ(count_state(result, TrialState::Complete), 12);
  EXPECT_EQ(result.trials[1].error, "no such file");
  EXPECT_EQ(result.trials[2].error, "objective is NaN");
}

TEST(Search, GoesOnWithMoreTrialsAsIfItHadNeverStoppedButNotWithOtherSettings) {
  const TempFolder folder;
  hyperparameter_search(bowl, bowl_options(folder.path(), 12));
  SearchOptions options = bowl_options(folder.path(), 16);
  EXPECT_EQ(values_of(hyperparameter_search(bowl, options)),
            values_of(hyperparameter_search(bowl, bowl_options("", 16))));
  options.args.max_steps = 7;
  EXPECT_TRUE(fails<ArgumentError>([&] { hyperparameter_search(bowl, options); }, {"max_steps -1", "has 7"}));
  options.space["n"] = IntRange{0, 1};
  EXPECT_TRUE(fails<ArgumentError>([&] { hyperparameter_search(bowl, options); }, {"has space"}));
}

TEST(Search, ATrialThatKeepsKillingItsProcessFails) {
  struct Death {};
  const TempFolder folder;
  const auto deadly = [](Trial& trial) {
    return trial.number() == 1 ? throw Death() : bowl(trial);
  };  // NOLINT(*-exception-baseclass)
  for (int start = 0; start < 5; ++start) {
    EXPECT_THROW(hyperparameter_search(deadly, bowl_options(folder.path(), 3)), Death);
  }
  EXPECT_THAT(hyperparameter_search(deadly, bowl_options(folder.path(), 3)).trials.at(1).error,
              HasSubstr("died 5 times"));
}

TEST(Search, WorkersShareAStudyAndRunNoTrialTwice) {
  const TempFolder folder;
  std::array<std::atomic<int>, 24> runs{};
  const auto work = [&] {
    return hyperparameter_search(
        [&](Trial& trial) {
          ++runs.at(static_cast<size_t>(trial.number()));
          std::this_thread::sleep_for(std::chrono::milliseconds(20));
          return bowl(trial);
        },
        bowl_options(folder.path(), runs.size()));
  };
  auto other = std::async(std::launch::async, work);
  const SearchResult own = work();
  EXPECT_EQ(values_of(other.get()), values_of(own));
  EXPECT_EQ(count_state(own, TrialState::Complete), 24);
  EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), 24);
}

TEST(Search, SuccessiveHalvingKeepsTheBestShareAtEachRung) {
  std::vector<int64_t> reached;
  const auto constant = [&](Trial& trial) {
    int64_t evaluations = 1;
    while (evaluations < 6 && !trial.should_prune(evaluations, trial.get<double>("x"))) {
      ++evaluations;
    }
    reached.push_back(evaluations);
    return trial.get<double>("x");
  };
  const SearchResult result = hyperparameter_search(constant, {.args = bowl_options("", 1).args,
                                                               .space = {{"x", Choices{3, 5, 2, 2.5, 1}}},
                                                               .sampler = SearchSampler::Grid,
                                                               .pruning = {{.reduction_factor = 2}}});
  EXPECT_THAT(reached, ElementsAre(6, 1, 6, 2, 6));
  EXPECT_EQ(count_state(result, TrialState::Pruned), 2);
}

SearchResult search_rates(const std::string& folder, int64_t interrupted_trial = -1) {
  SearchOptions options{.args = saving_config(folder, {{"eval_strategy", "epoch"}}).args,
                        .space = {{"learning_rate", Choices{1e-2, 1e-6, 3e-2}}},
                        .sampler = SearchSampler::Grid,
                        .pruning = SuccessiveHalving()};
  options.args.report_to = {"html"};
  return hyperparameter_search(
      [&](Trial& trial) {
        TrainerConfig config = saving_config("");
        config.args = trial.args();
        config.eval_dataset = config.train_dataset;
        config.callbacks = {interrupt_at(trial.number() == interrupted_trial ? 4 : -1)};
        return std::make_unique<Trainer>(config);
      },
      options);
}

TEST(Search, TrainsPrunesAndResumesTrainers) {
  const TempFolder folder;
  const SearchResult whole = search_rates(folder / "whole");
  EXPECT_EQ(whole.trials.at(1).state, TrialState::Pruned);
  EXPECT_THAT(read_bytes(folder / "whole/trial-1/report.html"), HasSubstr("at step 3: the search pruned it"));
  EXPECT_THAT(read_bytes(folder / "whole/report.html"), HasSubstr("Evaluation loss against each setting"));
  EXPECT_TRUE(search_rates(folder / "cut", 2).interrupted);
  EXPECT_EQ(best_of(search_rates(folder / "cut")), best_of(whole));
  EXPECT_TRUE(read_bytes(folder / "cut/trial-2/model.safetensors") ==
              read_bytes(folder / "whole/trial-2/model.safetensors"));
}

TEST(Search, RepeatsNoPointWhileOthersAreLeft) {
  std::set<int64_t> tried;
  const auto note = [&](Trial& trial) { return static_cast<double>(*tried.insert(trial.get<int64_t>("x")).first); };
  hyperparameter_search(note, {.args = bowl_options("", 1).args, .space = {{"x", IntRange{1, 15}}}, .n_trials = 15});
  EXPECT_EQ(tried.size(), 15);
}

TEST(Search, KeepsASingleRunOutOfItsFolder) {
  const TempFolder folder;
  hyperparameter_search(bowl, bowl_options(folder.path(), 1));
  EXPECT_TRUE(fails<ArgumentError>([&] { Trainer(saving_config(folder.path())).train(); }, {"holds a search"}));
}

TEST(Search, RefusesAtOnceWhatEveryTrialWouldMeet) {
  const auto refuses = [](const SearchSpace& space, std::string_view cause,
                          SearchSampler sampler = SearchSampler::Tpe) {
    return fails<ArgumentError>(
        [&] { hyperparameter_search(bowl, {.args = {.output_dir = ""}, .space = space, .sampler = sampler}); },
        {cause});
  };
  EXPECT_TRUE(refuses({}, "names in the search space"));
  EXPECT_TRUE(refuses({{"x", FloatRange{0, 1, true}}}, "low end of 'x', on a log scale"));
  EXPECT_TRUE(refuses({{"x", IntRange{3, 2}}}, "high end of 'x'"));
  EXPECT_TRUE(refuses({{"x", Choices{}}}, "choices for 'x'"));
  EXPECT_TRUE(refuses({{"max_steps", FloatRange{1, 9}}}, "IntRange"));
  EXPECT_TRUE(refuses({{"learning_rate", Choices{"fast"}}}, "must be a number"));
  EXPECT_TRUE(refuses({{"x", FloatRange{0, 1}}}, "a grid needs", SearchSampler::Grid));

  const TempFolder folder;
  const auto forgetful = [](Trial& /*trial*/) { return std::make_unique<Trainer>(saving_config("")); };
  EXPECT_TRUE(fails<ArgumentError>([&] { hyperparameter_search(forgetful, bowl_options(folder.path(), 9)); },
                                   {"trial.args()"}));
}

}  // namespace
}  // namespace stoker::test
