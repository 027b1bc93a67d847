// The C++ side of search.py. Each line of input asks for one problem's value at a point, or for a whole search:
//
//   {"problem": "branin", "values": {"x0": 1, "x1": 2}}
//   {"problem": "branin", "space": {"x0": [-5, 10, "float"], ...}, "sampler": "tpe", "seed": 0, "trials": 50}

#include <cmath>
#include <iostream>
#include <numbers>

#include <nlohmann/json.hpp>
#include <torch/torch.h>

#include <stoker/stoker.h>

namespace {

using nlohmann::json;
using std::numbers::pi;
using Point = std::vector<double>;

double branin(const Point& x) {
  const double valley = x[1] - (5.1 * x[0] * x[0] / (4 * pi * pi)) + (5 * x[0] / pi) - 6;
  return (valley * valley) + (10 * (1 - (1 / (8 * pi))) * std::cos(x[0])) + 10 - 0.397887;
}

double hartmann(const Point& x) {
  const Point depths = {1, 1.2, 3, 3.2};
  const std::vector<Point> scales = {
      {10, 3, 17, 3.5, 1.7, 8}, {0.05, 10, 17, 0.1, 8, 14}, {3, 3.5, 1.7, 10, 17, 8}, {17, 8, 0.05, 10, 0.1, 14}};
  const std::vector<Point> centres = {{1312, 1696, 5569, 124, 8283, 5886},
                                      {2329, 4135, 8307, 3736, 1004, 9991},
                                      {2348, 1451, 3522, 2883, 3047, 6650},
                                      {4047, 8828, 8732, 5743, 1091, 381}};
  double value = 3.32237;
  for (size_t i = 0; i < depths.size(); ++i) {
    double distance = 0;
    for (size_t d = 0; d < x.size(); ++d) {
      distance += scales[i][d] * std::pow(x[d] - (centres[i][d] / 1e4), 2);
    }
    value -= depths[i] * std::exp(-distance);
  }
  return value;
}

double rosenbrock(const Point& x) {
  double value = 0;
  for (size_t d = 1; d < x.size(); ++d) {
    value += (100 * std::pow(x[d] - (x[d - 1] * x[d - 1]), 2)) + std::pow(1 - x[d - 1], 2);
  }
  return value;
}

double rastrigin(const Point& x) {
  double value = 0;
  for (const double each : x) {
    value += 10 + (each * each) - (10 * std::cos(2 * pi * each));
  }
  return value;
}

double styblinski_tang(const Point& x) {
  double value = 0;
  for (const double each : x) {
    value += ((std::pow(each, 4) - (16 * each * each) + (5 * each)) / 2) + 39.16617;
  }
  return value;
}

/// Returns the validation loss of an MLP after 100 steps. A run that diverges counts as very bad.
double train_on_digits(const stoker::JsonObject& values, const stoker::TensorDict& data) try {
  using torch::nn::Linear;
  using torch::nn::ReLU;
  const auto rows = [&](int64_t from, int64_t to) {
    return stoker::tensor_dataset(
        {{"inputs", data["inputs"].slice(0, from, to)}, {"labels", data["labels"].slice(0, from, to)}});
  };
  stoker::TrainingArguments args{.output_dir = "",
                                 .max_steps = 100,
                                 .per_device_eval_batch_size = 600,
                                 .log_level = stoker::LogLevel::Error,
                                 .disable_tqdm = true,
                                 .num_threads = 1};
  json arguments = values.json();
  arguments.erase("width");
  arguments.erase("dropout");
  args.update(stoker::JsonObject::from_json(arguments));
  stoker::set_seed(0);
  const auto width = values.get<int64_t>("width");
  const torch::nn::Sequential net(Linear(64, width), ReLU(), torch::nn::Dropout(values.get<double>("dropout")),
                                  Linear(width, width), ReLU(), Linear(width, 10));
  stoker::Trainer trainer({.model = stoker::supervised(net, "cross_entropy"),
                           .args = args,
                           .train_dataset = rows(0, 1200),
                           .eval_dataset = rows(1200, 1797)});
  trainer.train();
  return std::fmin(trainer.evaluate().at("eval_loss"), 100);
} catch (const stoker::NonFiniteError&) {
  return 100;
}

double value_at(const std::string& problem, const stoker::JsonObject& values, const stoker::TensorDict& digits) {
  if (problem == "digits") {
    return train_on_digits(values, digits);
  }
  static const std::map<std::string, double (*)(const Point&)> functions = {{"branin", branin},
                                                                            {"hartmann", hartmann},
                                                                            {"rosenbrock", rosenbrock},
                                                                            {"rastrigin", rastrigin},
                                                                            {"styblinski_tang", styblinski_tang}};
  Point point;
  for (const json& value : values.json()) {
    point.push_back(value.get<double>());
  }
  return functions.at(problem)(point);
}

stoker::SearchOptions options_from(const json& request) {
  stoker::SearchOptions options{
      .args = {.output_dir = "", .log_level = stoker::LogLevel::Error},
      .n_trials = request.at("trials").get<int64_t>(),
      .sampler = request.at("sampler") == "tpe" ? stoker::SearchSampler::Tpe : stoker::SearchSampler::Random,
      .seed = request.at("seed").get<int64_t>()};
  for (const auto& item : request.at("space").items()) {
    const json& range = item.value();
    if (range[0].is_string()) {
      const auto names = range.get<std::vector<std::string>>();
      options.space[item.key()] = stoker::Choices(names.begin(), names.end());
    } else if (range[2] == "log int") {
      options.space[item.key()] = stoker::IntRange{range[0].get<int64_t>(), range[1].get<int64_t>(), true};
    } else {
      options.space[item.key()] = stoker::FloatRange{range[0].get<double>(), range[1].get<double>(), range[2] == "log"};
    }
  }
  return options;
}

}  // namespace

int main(int argc, char** argv) try {
  const stoker::TensorDict digits = stoker::load_safetensors(argc == 2 ? argv[1] : "").tensors;
  for (std::string line; std::getline(std::cin, line);) {
    const json request = json::parse(line);
    const auto problem = request.at("problem").get<std::string>();
    if (request.contains("values")) {
      std::cout << json(value_at(problem, stoker::JsonObject::from_json(request["values"]), digits))
                << std::endl;  // NOLINT(performance-avoid-endl)
      continue;
    }
    const stoker::SearchOptions options = options_from(request);
    const auto objective = [&](stoker::Trial& trial) {
      stoker::JsonObject values;
      for (const auto& [name, range] : options.space) {
        std::holds_alternative<stoker::Choices>(range) ? values.set(name, trial.get<std::string>(name))
                                                       : values.set(name, trial.get<double>(name));
      }
      return value_at(problem, values, digits);
    };
    const stoker::SearchResult result = stoker::hyperparameter_search(objective, options);
    std::cout << json(result.best.value_or(stoker::TrialResult()).objective.value_or(NAN))
              << std::endl;  // NOLINT(performance-avoid-endl)
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
