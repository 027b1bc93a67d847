#include <string>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "io/files/encoding.h"
#include "support/basics.h"

namespace stoker::test {
namespace {

using namespace std::string_literals;

TEST(Encodings, GiveTheSameTextOnEverySystem) {
  EXPECT_EQ(decode_text("\xFF\xFE\xE9\0\x3D\xD8\x25\xDD\n\0"s), "é🔥\n");
  EXPECT_EQ(decode_text("\xFE\xFF\0\xE9\xD8\x3D\xDD\x25\0\n"s), "é🔥\n");
  EXPECT_EQ(decode_text("caf\xE9 \x80 \x81"), "café € \xC2\x81");
  EXPECT_EQ(to_code_points("aé训🔥\xFF"), U"aé训🔥\uFFFD");
}

TEST(Encodings, FindEachByteThatIsNotUtf8) {
  // These are a lone lead byte, an overlong form, a surrogate, a code beyond Unicode, and a character cut short.
  for (const std::string bytes : {"\xC3", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE8\xAE"}) {
    std::string replaced;
    for (size_t i = 0; i < bytes.size(); ++i) {
      replaced += "\xEF\xBF\xBD";
    }
    EXPECT_EQ(with_valid_utf8(fmt::format("训{0}🔥{0}", bytes)), fmt::format("训{0}🔥{0}", replaced));
  }
  EXPECT_TRUE(
      fails<IoError>([] { decode_text("\xFF\xFE\n\0\x3D\xD8x\0"s); }, {"line 2", "half a character at byte 4"}));
}

TEST(Encodings, CutNoCharacterOfALongText) {
  std::string text;
  std::string wide = "\xFF\xFE";
  std::u32string codes;
  for (int i = 0; i < 400'000; ++i) {
    text += "训🔥";
    wide += "\xAD\x8B\x3D\xD8\x25\xDD";
    codes += U"训🔥";
  }
  EXPECT_TRUE(decode_text(wide) == text);
  EXPECT_TRUE(to_code_points(text) == codes);
  EXPECT_TRUE(with_valid_utf8(text + "\xFF" + text) == text + "\xEF\xBF\xBD" + text);
}

}  // namespace
}  // namespace stoker::test
