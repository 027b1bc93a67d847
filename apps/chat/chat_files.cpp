#include "chat/chat_files.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <optional>
#include <set>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/data/subsets.h>
#include <stoker/io/text_file.h>
#include <stoker/tabular/table.h>

#include "common/checks.h"
#include "common/words.h"

namespace app {
namespace {

using stoker::models::Chat;

std::string_view without_outer_spaces(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

/// A file with one chat looks like a table of its messages, or of its tools.
std::optional<Chat> read_lone_chat(const std::string& path) try {
  constexpr uintmax_t kMaxBytes = 4'000'000;
  if (std::error_code unknown; std::filesystem::file_size(path, unknown) > kMaxBytes) {
    return std::nullopt;
  }
  return Chat::from_json(stoker::read_text_file(path), fmt::format("'{}'", path));
} catch (const stoker::Error&) {
  return std::nullopt;
}

/// The other columns may hold anything, such as images.
std::vector<std::string> chat_columns(const stoker::tabular::Table& table) {
  constexpr std::array<std::string_view, 8> kUsed = {"messages", "conversations", "prompt",    "completion",
                                                     "system",   "tools",         "documents", "chat_template_kwargs"};
  std::vector<std::string> columns = table.column_names();
  std::erase_if(columns, [&](const std::string& name) {
    return std::ranges::count(kUsed, without_outer_spaces(lower_case(name.substr(0, name.find('.'))))) == 0;
  });
  return columns;
}

/// Many templates print any role, so a misspelt one would only go untrained.
void warn_of_unusual_roles(const std::vector<Chat>& chats, const stoker::Logger& logger) {
  constexpr size_t kMostRoles = 12;
  std::set<std::string> known = {"system", "user", "assistant", "tool", "developer", "ipython", "function"};
  for (const Chat& chat : chats) {
    for (const stoker::models::Message& message : chat.messages) {
      if (known.size() < kMostRoles && known.insert(message.role).second) {
        logger.warn(fmt::format("{} is the first with the unusual role '{}'; only 'assistant' is trained", chat.origin,
                                message.role));
      }
    }
  }
}

std::vector<Chat> read_chat_file(const std::string& path, const stoker::Logger& logger) {
  if (path.empty()) {
    return {};
  }
  std::vector<Chat> chats;
  if (std::optional<Chat> chat = read_lone_chat(path)) {
    chats.push_back(*std::move(chat));
  } else {
    const stoker::tabular::Table table = stoker::tabular::read_table(path, {.logger = logger});
    for (std::string& record : table.records(chat_columns(table))) {
      chats.push_back(Chat::from_json(std::exchange(record, {}), table.locate(std::ssize(chats))));
    }
  }
  warn_of_unusual_roles(chats, logger);
  return chats;
}

void hold_out(ChatSplits& splits, const ChatFlags& flags, const stoker::Logger& logger) {
  const auto size = static_cast<double>(splits.train.size());
  const double fraction = flags.test_size.value_or(std::min(0.05, 500 / size));
  if (fraction == 0) {
    return;
  }
  if (size < 2) {
    throw stoker::DataError(
        fmt::format("'{}' has one chat, so none can be held out; give --eval FILE, or --test_size 0", flags.train));
  }
  const auto rows =
      stoker::make_dataset(std::ssize(splits.train), [](int64_t, stoker::Rng&) { return stoker::Sample(); });
  const stoker::DatasetSplit split =
      stoker::train_test_split(rows, {.test_size = fraction, .seed = flags.args.data_seed.value_or(flags.args.seed)});
  std::vector<Chat> all = std::exchange(splits.train, {});
  for (size_t i = 0; i < all.size(); ++i) {
    (std::ranges::binary_search(split.test_indices, static_cast<int64_t>(i)) ? splits.eval : splits.train)
        .push_back(std::move(all[i]));
  }
  logger.info(fmt::format("holding out {} of the {} chats to evaluate on; --test_size 0 trains on all",
                          splits.eval.size(), all.size()));
}

/// A model that thinks aloud gives its answer after the thought.
std::string_view without_thought(std::string_view text) {
  constexpr std::string_view kEnd = "</think>";
  const size_t end = text.rfind(kEnd);
  return without_outer_spaces(end == std::string_view::npos ? text : text.substr(end + kEnd.size()));
}

}  // namespace

ChatSplits read_chats(const ChatFlags& flags, const stoker::Logger& logger) {
  ChatSplits splits{read_chat_file(flags.train, logger), read_chat_file(flags.eval, logger)};
  if (!splits.train.empty() && splits.eval.empty()) {
    hold_out(splits, flags, logger);
  }
  for (const Chat& chat : splits.train) {
    splits.checksum = add_to_checksum(splits.checksum, chat.variables);
    for (const stoker::models::Message& message : chat.messages) {
      splits.checksum = add_to_checksum(splits.checksum, fmt::format("{}\n{}\n{}\n{}", message.role, message.content,
                                                                     message.other_fields, message.is_trained));
    }
  }
  return splits;
}

std::shared_ptr<stoker::models::ChatDataset> tokenize_chats(const std::vector<Chat>& chats,
                                                            const stoker::models::ChatTemplate& chat_template,
                                                            const stoker::models::ChatDatasetOptions& options,
                                                            const std::string& split, const stoker::Logger& logger) {
  auto dataset = std::make_shared<stoker::models::ChatDataset>(chat_template, chats, options);
  const stoker::models::ChatCounts& counts = dataset->counts();
  logger.info(fmt::format("{}: {} chats of {} tokens, of which {} are the assistant's", split,
                          counts.chats - counts.dropped_chats, counts.tokens, counts.trained_tokens));
  if (counts.truncated_chats > 0) {
    logger.warn(fmt::format("{}: {} of {} chats are truncated to --max_length {}, and lose {} tokens", split,
                            counts.truncated_chats, counts.chats, options.max_length, counts.truncated_tokens));
  }
  if (counts.dropped_chats > 0) {
    logger.warn(fmt::format("{}: {} of {} chats are left out, since they have no message of the role 'assistant'{}",
                            split, counts.dropped_chats, counts.chats,
                            counts.truncated_chats > 0 ? " within --max_length" : ""));
  }
  if (counts.incomplete_chats > 0) {
    logger.warn(
        fmt::format("{}: the chat template leaves a message, a thought or a tool call out of {} of {} chats; "
                    "--chat_template FILE gives it another",
                    split, counts.incomplete_chats, counts.chats));
  }
  return dataset;
}

std::vector<Chat> chats_to_answer(const std::vector<Chat>& chats, const stoker::models::ChatTemplate& chat_template,
                                  int64_t max_length, size_t most) {
  std::vector<Chat> kept;
  for (size_t i = 0; i < chats.size() && kept.size() < most; ++i) {
    Chat prompt = chats[i];
    if (prompt.messages.size() > 1 && prompt.messages.back().role == "assistant") {
      prompt.messages.pop_back();
    }
    if (std::ssize(chat_template.encode_prompt(prompt)) < max_length) {
      kept.push_back(chats[i]);
    }
  }
  return kept;
}

double write_answers(const std::vector<Chat>& chats, const std::vector<std::string>& answers, const std::string& path) {
  std::string lines;
  double compared = 0;
  double matches = 0;
  for (size_t i = 0; i < chats.size(); ++i) {
    stoker::JsonObject line = {{"answer", answers[i]}, {"chat", chats[i].origin}};
    if (const stoker::models::Message& last = chats[i].messages.back();
        last.role == "assistant" && !last.content.empty()) {
      line.set("expected", last.content);
      ++compared;
      matches += without_thought(last.content) == without_thought(answers[i]) ? 1 : 0;
    }
    lines += line.dump() + "\n";
  }
  stoker::write_text_file(path, lines);
  return compared > 0 ? matches / compared : NAN;
}

}  // namespace app
