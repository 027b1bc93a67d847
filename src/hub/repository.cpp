#include "hub/repository.h"

#include <vector>

#include <fmt/format.h>

#include "core/json/json_values.h"
#include "core/messages/text.h"
#include "hub/names.h"

namespace stoker::hub {
namespace {

using nlohmann::json;

Response ask_for_model(Session& session, const std::string& model) {
  return session.send_with_retries({.url = session.address("/api/models/" + model)});
}

Response ask_to_create(Session& session, const std::string& model, std::optional<bool> is_private) {
  const std::vector<std::string> parts = split(model, "/");
  json body = {{"name", parts.back()}, {"organization", parts.size() == 2 ? json(parts.front()) : json()}};
  if (is_private) {
    body["visibility"] = *is_private ? "private" : "public";
  }
  Response response;
  session.retry([&] {
    response = session.send(post_request(session.address("/api/repos/create"), dump_json(body)));
    if (response.status == 409 && response.body.find("conflicting operation") != std::string::npos) {
      throw TransientError("the Hub is busy with another change to the repository");
    }
  });
  return response;
}

/// Returns its name with the owner.
std::string create_repository(Session& session, const std::string& model, std::optional<bool> is_private) {
  Response response = ask_to_create(session, model, is_private);
  const bool has_owner = model.find('/') != std::string::npos;
  // A token may be allowed to write to one repository, and not to make any.
  const bool is_forbidden = response.status >= 401 && response.status <= 403;
  if (response.status == 409 || (is_forbidden && has_owner && ask_for_model(session, model).ok())) {
    response.status = 200;
  }
  if (!response.ok()) {
    throw IoError("cannot make the repository, which takes a token with write access: " + session.explain(response));
  }
  if (has_owner) {
    return model;
  }
  std::string full_name;
  session.read_answer(response, [&](const json& answer) {
    const std::vector<std::string> parts = split(answer.at("url").get<std::string>(), "/");
    full_name = parts.size() >= 4 ? fmt::format("{}/{}", parts[parts.size() - 2], model) : "";
    check_model_name(full_name);
  });
  return full_name;
}

void check_is_private(Session& session, const std::string& model) {
  session.read_answer(ask_for_model(session, model), [](const json& answer) {
    if (!answer.at("private").get<bool>()) {
      throw IoError(
          "a private repository was asked for, but this one is public; make it private on the Hub, or choose another "
          "name");
    }
  });
}

void create_branch(Session& session, const std::string& model, const std::string& branch) {
  const Response response =
      session.send_with_retries(post_request(api_address(session, model, "branch", branch), "{}"));
  if (response.status != 409 && response.status != 403) {  // It exists, or it may: the upload will tell.
    session.check(response);
  }
}

}  // namespace

std::string api_address(const Session& session, const std::string& model, std::string_view action,
                        const std::string& revision) {
  return session.address(fmt::format("/api/models/{}/{}/{}", model, action, percent_encode(revision)));
}

std::string checked_commit(const Session& session, const std::string& text) {
  if (!is_commit(text)) {
    throw UnreachableError(fmt::format("{} named no valid commit, as the Hub would; check HF_ENDPOINT and any proxy",
                                       session.settings().endpoint.origin));
  }
  return text;
}

std::string look_up_commit(Session& session, const std::string& model, const std::string& revision) {
  std::string commit;
  session.read_answer(session.send_with_retries({.url = api_address(session, model, "revision", revision)}),
                      [&](const json& answer) { commit = answer.at("sha").get<std::string>(); });
  return checked_commit(session, commit);
}

std::string prepare_repository(Session& session, const std::string& model, const std::string& branch,
                               std::optional<bool> is_private) {
  std::string full_name = create_repository(session, model, is_private);
  if (is_private.value_or(false)) {
    check_is_private(session, full_name);
  }
  if (branch != "main" && !branch.starts_with("refs/")) {
    create_branch(session, full_name, branch);
  }
  return full_name;
}

}  // namespace stoker::hub
