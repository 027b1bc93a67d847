#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>

#include "core/messages/text.h"
#include "core/tensors/prefixed_tensors.h"
#include "core/tensors/tensor_encoding.h"
#include "core/tensors/ties.h"

namespace stoker {
namespace {

std::string list_under(std::string_view heading, const std::vector<std::string>& names) {
  return names.empty() ? "" : fmt::format("\n  {}: {}", heading, join_first(names));
}

TensorDict chosen_by(std::string_view prefix, const TensorDict& tensors) {
  TensorDict chosen = those_under(prefix, tensors);
  if (chosen.empty() && !prefix.empty()) {
    throw ModelError(
        fmt::format("no name begins with the prefix '{}'; they are: {}", prefix, join_first(tensors.names())));
  }
  return chosen;
}

/// A cast to 8 bits would ignore their scales, and turn nearly every weight into 0.
std::vector<std::string> quantized_only_in(const TensorDict& own, const TensorDict& given) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : given) {
    if (tensor.is_floating_point() && own.contains(name) && own[name].scalar_type() == at::kChar &&
        own.contains(name + "_scale")) {
      names.push_back(name);
    }
  }
  return names;
}

/// Lightning, for one, saves the model under the name of the attribute that holds it.
std::string prefix_hint(const LoadReport& report) {
  for (const std::string& name : report.unexpected) {
    if (!report.missing.empty() && name.ends_with("." + report.missing.front())) {
      return fmt::format("\n  '{}' may be meant for '{}'; the option prefix drops the start of each name", name,
                         report.missing.front());
    }
  }
  return "";
}

}  // namespace

TensorDict state_dict(const Model& model) {
  const TensorDict all = all_model_tensors(model);
  const std::vector<size_t> first = first_of_each_tie(all.tensors());
  TensorDict result;
  for (size_t i = 0; const auto& [name, tensor] : all) {
    if (first[i] == i) {
      // A detached sparse or quantized tensor would not pass on what is loaded into it.
      result.set(name, is_dense(tensor) || tensor.requires_grad() ? tensor.detach() : tensor);
    }
    ++i;
  }
  return result;
}

TensorDict copy_state_dict(const Model& model) {
  TensorDict copy;
  for (const auto& [name, tensor] : state_dict(model)) {
    copy.set(name, tensor.clone());
  }
  return copy;
}

LoadReport load_state_dict(Model& model, const TensorDict& tensors, const LoadOptions& options) {
  const TensorDict chosen = chosen_by(options.prefix, tensors);
  const TensorDict own = all_model_tensors(model);
  const std::vector<std::string> names = own.names();
  const std::vector<at::Tensor> targets = own.tensors();
  const std::vector<size_t> first = first_of_each_tie(targets);

  // A tied weight may come under any one of its names, or under several that agree.
  std::vector<at::Tensor> sources(targets.size());
  std::vector<std::string> misshapen;
  std::vector<std::string> untied;
  std::vector<bool> is_passed_over(targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    const at::Tensor given = chosen.find(names[i]);
    if (!given.defined()) {
      continue;
    }
    at::Tensor& source = sources[first[i]];
    if (given.sizes() != targets[i].sizes()) {
      is_passed_over[first[i]] = true;
      misshapen.push_back(
          fmt::format("{} is {} but the model has {}", names[i], describe(given), describe(targets[i])));
      continue;
    }
    if (source.defined() && !source.equal(given.to(source.options()))) {
      untied.push_back(fmt::format("{} and {}", names[first[i]], names[i]));
    }
    source = given;
  }

  LoadReport report;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (first[i] == i && !sources[i].defined() && !is_passed_over[i]) {
      report.missing.push_back(names[i]);
    }
  }
  for (const auto& [name, tensor] : chosen) {
    if (!own.contains(name)) {
      report.unexpected.push_back(name);
    }
  }

  std::string problems = options.ignore_mismatched_sizes ? "" : list_under("wrong shape", misshapen);
  problems += list_under("tied in the model but different", untied);
  problems += list_under("quantised in the model but not in the weights", quantized_only_in(own, chosen));
  if (options.strict) {
    problems +=
        list_under("missing", report.missing) + list_under("unexpected", report.unexpected) + prefix_hint(report);
  }
  if (!problems.empty()) {
    throw ModelError("the weights do not fit the model, which was left unchanged:" + problems);
  }

  const c10::NoGradGuard no_grad;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (sources[i].defined() && !options.dry_run) {
      copy_into(targets[i], sources[i]);
    } else if (!sources[i].defined() && is_passed_over[i]) {
      report.missing.push_back(names[i]);
      report.unexpected.push_back(names[i]);
    }
  }
  return report;
}

}  // namespace stoker
