#include "models/tokenizer/post_processor.h"

#include <algorithm>
#include <utility>

#include <stoker/core/error.h>

#include "core/messages/text.h"
#include "models/tokenizer/stages.h"

namespace stoker::models::tokenization {
namespace {

PostProcessor plain_layouts() {
  return {.single = {{.text = 0}}, .pair = {{.text = 0}, {.text = 1, .type_id = 1}}};
}

PostProcessor with_trimming(PostProcessor processor, const Part& part) {
  processor.trims_offsets = part.flag("trim_offsets", true);
  processor.expects_prefix_space = part.flag("add_prefix_space", true);
  return processor;
}

PostProcessor byte_level_layouts(const Part& part) {
  part.allow_only({"add_prefix_space", "trim_offsets", "use_regex"});
  return with_trimming(plain_layouts(), part);
}

/// Reads a pair such as ["[CLS]", 101].
Slot named_slot(const Part& part, std::string_view key, int64_t type_id = 0) {
  const nlohmann::json& token = part.list(key);
  if (token.size() != 2) {
    throw ArgumentError(
        fmt::format("{} must be a token and its id, but is {}", part.describe(key), shorten(dump_json(token))));
  }
  return {.special_ids = {read_json_as<int64_t>(token[1], part.describe(key))}, .type_id = type_id};
}

PostProcessor bert_layouts(const Part& part) {
  part.allow_only({"cls", "sep"});
  const Slot cls = named_slot(part, "cls");
  const Slot sep = named_slot(part, "sep");
  return {.single = {cls, {.text = 0}, sep},
          .pair = {cls, {.text = 0}, sep, {.text = 1, .type_id = 1}, named_slot(part, "sep", 1)}};
}

PostProcessor roberta_layouts(const Part& part) {
  part.allow_only({"cls", "sep", "add_prefix_space", "trim_offsets"});
  const Slot cls = named_slot(part, "cls");
  const Slot sep = named_slot(part, "sep");
  return with_trimming({.single = {cls, {.text = 0}, sep}, .pair = {cls, {.text = 0}, sep, sep, {.text = 1}, sep}},
                       part);
}

Slot template_slot(const Part& piece, const nlohmann::json& special_tokens) {
  piece.allow_only({"Sequence", "SpecialToken"});
  const bool is_text = !piece["Sequence"].is_null();
  const Part fields(piece[is_text ? "Sequence" : "SpecialToken"], piece.name());
  fields.allow_only({"id", "type_id"});
  Slot slot{.type_id = fields.get<int64_t>("type_id")};
  if (is_text) {
    slot.text = read_choice(fields["id"], fields.describe("id"), {"a", "b"});
  } else {
    const auto name = fields.get<std::string>("id");
    const Part token(member(special_tokens, name), fmt::format("template's special token '{}'", shorten(name)));
    token.allow_only({"id", "ids", "tokens"});
    slot.special_ids = token.get<Ids>("ids");
  }
  return slot;
}

Layout template_layout(const Part& part, std::string_view key, int64_t texts) {
  Layout layout;
  for (const nlohmann::json& piece : part.list(key)) {
    layout.push_back(
        template_slot(Part(piece, fmt::format("piece of the template '{}'", key)), part.object("special_tokens")));
  }
  const auto uses = [&](size_t text) { return std::ranges::count(layout, std::optional(text), &Slot::text); };
  if (uses(0) != 1 || uses(1) != texts - 1) {
    throw ArgumentError(fmt::format("{} must hold {} once", part.describe(key),
                                    texts == 1 ? "only the sequence A," : "each of the sequences A and B"));
  }
  return layout;
}

PostProcessor template_layouts(const Part& part) {
  part.allow_only({"single", "pair", "special_tokens"});
  return {.single = template_layout(part, "single", 1), .pair = template_layout(part, "pair", 2)};
}

PostProcessor read_post_processor(const nlohmann::json& object);

PostProcessor sequence_layouts(const Part& part) {
  PostProcessor joined = plain_layouts();
  bool has_layouts = false;
  for (const nlohmann::json& step : sequence_steps(part, "processors")) {
    PostProcessor own = read_post_processor(step);
    if (own.trims_offsets) {
      joined.trims_offsets = true;
      joined.expects_prefix_space = own.expects_prefix_space;
    }
    if (step["type"] != "ByteLevel") {
      if (std::exchange(has_layouts, true)) {
        throw ArgumentError("two post-processors that each add tokens are not supported");
      }
      joined.single = std::move(own.single);
      joined.pair = std::move(own.pair);
    }
  }
  return joined;
}

PostProcessor read_post_processor(const nlohmann::json& object) {
  return make_part<PostProcessor>(object, "post-processor",
                                  {{"BertProcessing", bert_layouts},
                                   {"ByteLevel", byte_level_layouts},
                                   {"RobertaProcessing", roberta_layouts},
                                   {"Sequence", sequence_layouts},
                                   {"TemplateProcessing", template_layouts}});
}

void check_special_ids(const Layout& layout, const Vocabulary& vocabulary) {
  for (const Slot& slot : layout) {
    for (const int64_t id : slot.special_ids) {
      if (vocabulary.token(id) == nullptr) {
        throw ArgumentError(fmt::format("the post-processor adds the id {}, which is not in the vocabulary", id));
      }
    }
  }
}

}  // namespace

PostProcessor make_post_processor(const nlohmann::json& object, const Vocabulary& vocabulary) {
  if (object.is_null()) {
    return plain_layouts();
  }
  PostProcessor processor = read_post_processor(object);
  check_special_ids(processor.single, vocabulary);
  check_special_ids(processor.pair, vocabulary);
  return processor;
}

}  // namespace stoker::models::tokenization
