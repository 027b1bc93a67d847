#include "models/jinja/template.h"
#include "support/testing.h"

namespace stoker::test {
namespace {

using models::jinja::TemplateError;

std::string rendered(std::string_view source) {
  return models::jinja::Template(source).render({{"name", "Zo\u00EB"}}, /*now=*/std::time_t{86400} * 31);
}

// Each expected text is what Jinja 3.1 gives.
TEST(Jinja, FollowsPython) {
  for (const auto& [source, expected] : std::vector<std::pair<std::string, std::string>>{
           {"{{ 7 // -2 }} {{ -7 % 3 }} {{ 1 / 2 }} {{ 2 ** 3 * 1.0 }} {{ 1 + 2 ~ 3 | length if false else 'x' * 2 }}",
            "-4 2 0.5 8.0 xx"},
           {"{{ name[::-1] | upper }} {{ name | length }} {{ name[-1] }} {{ 1 < 2 < 2 }} {{ '' or none }}",
            "\u00CBOZ 3 \u00EB False None"},
           {R"({{ {'b': [1, "it's"], 'a': (none,)} }})", R"({'b': [1, "it's"], 'a': (None,)})"},
           {"{{ {'b': [], 'a': {'c': true}} | tojson(indent=1) }}", "{\n \"b\": [],\n \"a\": {\n  \"c\": true\n }\n}"},
           {"{{ ' a  b '.split() }} {{ 'a,,b,'.split(',', 2) }} {{ 'aXa'.replace('a', '', 1) }}",
            "['a', 'b'] ['a', '', 'b,'] Xa"},
           {"{% set x = 1 %}{% for i in range(9) if i is odd %}{% set x = i %}{% if loop.index > 2 %}{% break %}{% "
            "endif %}{{ i }}{% endfor %}{{ x }}",
            "131"},
           {"{% macro f(n, s='.') %}{{ f(n - 1) ~ s if n }}{% endmacro %}{% set t | upper %}a{{ f(2, s='b') }}{% "
            "endset %}{{ t }}",
            "A.B"},
           {"a\n  {% if true %}\n b {{- ' c' }}  {#- note #}\n  {%+ endif +%}\nd\n", "a\n b c  \nd"},
           {"{{ '09' | int + '0.5' | float }} {{ dict({'a': 1}, **{'b': 2}) }}", "9.5 {'a': 1, 'b': 2}"},
           {"{{ missing }}{{ missing is defined }} {{ missing | default('d') }} {{ strftime_now('on %d %b %Y') }}",
            "False d on 01 Feb 1970"}}) {
    EXPECT_EQ(rendered(source), expected) << source;
  }
}

TEST(Jinja, NamesWhatItLacksAndWhere) {
  for (const auto& [source, cause] : std::vector<std::pair<std::string, std::string>>{
           {"{% include 'x' %}", "tag 'include' is not supported"},
           {"{{ 1 | wordwrap }}", "filter 'wordwrap' is not supported"},
           {"{{ 1 is escaped }}", "test 'escaped' is not supported"},
           {"{{ name.zfill(3) }}", "'zfill' is undefined or not supported"},
           {"{{ name | trim(side=1) }}", "argument 'side'"},
           {"{{ missing.role }}", "'missing' is undefined"},
           {"{{ name + 1 }}", "whole number where a text"},
           {"{{ raise_exception('no system role') }}", "no system role"},
           {"{% if true %}", "'endif' is missing"},
           {"{{ 'a }}", "no closing quote"},
           {"{{ (1 }}", "')' is needed"}}) {
    EXPECT_TRUE(fails<TemplateError>([text = "\n\n" + source] { rendered(text); }, {"line 3", cause}));
  }
}

TEST(Jinja, StopsATemplateThatWouldFillTheStackOrTheMemory) {
  const auto times = [](std::string_view text) {
    std::string all;
    for (int i = 0; i < 20'000; ++i) {
      all += text;
    }
    return all;
  };
  const auto growing = [](const std::string& step) {
    return "{% set n = namespace(x='ab') %}{% for i in range(99) %}{% set n.x = " + step + " %}{% endfor %}";
  };
  for (const auto& [source, cause] :
       std::vector<std::pair<std::string, std::string>>{{"{{ " + times("("), "missing"},
                                                        {"{{ " + times("(") + " }}", "nested"},
                                                        {"{{ 1" + times("+1") + " }}", "nested"},
                                                        {"{{ " + times("not ") + "1 }}", "nested"},
                                                        {times("{% if 1 %}"), "nested"},
                                                        {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nested"},
                                                        {growing("[n.x]"), "nested"},
                                                        {growing("n.x ~ n.x"), "limit of"},
                                                        {growing("[n.x, n.x]"), "limit of"},
                                                        {growing("n"), "namespace"},
                                                        {"{{ 'a' * 999999999999 }}", "limit of"},
                                                        {"{{ range(1, 0, 0) }}", "limit of"}}) {
    EXPECT_TRUE(fails<TemplateError>([text = source] { rendered(text); }, {cause})) << source.substr(0, 80);
  }
}

TEST(Jinja, StopsATemplateThatWouldRunForDays) {
  EXPECT_TRUE(fails<DataError>(
      [] {
        rendered(
            "{% set r = range(999) %}{% for a in r %}{% for b in r %}{% for c in r %}{% for d in r %}{% endfor %}{% "
            "endfor %}{% endfor %}{% endfor %}");
      },
      {"5 seconds"}));
}

}  // namespace
}  // namespace stoker::test
