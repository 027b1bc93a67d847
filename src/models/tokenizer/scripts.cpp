#include "core/messages/text.h"
#include "models/tokenizer/regex.h"
#include "models/tokenizer/stages.h"

namespace stoker::models::tokenization {
namespace {

/// These are the scripts of Unicode 9, which `tokenizers` knows, apart from those that are matched by name below.
constexpr std::string_view kScripts =
    "Adlam Ahom Anatolian_Hieroglyphs Arabic Armenian Avestan Balinese Bamum Bassa_Vah Batak Bengali Bhaiksuki "
    "Bopomofo Brahmi Braille Buginese Buhid Canadian_Aboriginal Carian Caucasian_Albanian Chakma Cham Cherokee Coptic "
    "Cuneiform Cypriot Cyrillic Deseret Devanagari Duployan Egyptian_Hieroglyphs Elbasan Ethiopic Georgian Glagolitic "
    "Gothic Grantha Greek Gujarati Gurmukhi Hangul Hanunoo Hebrew Imperial_Aramaic Inherited Inscriptional_Pahlavi "
    "Inscriptional_Parthian Javanese Kaithi Kannada Kayah_Li Kharoshthi Khmer Khojki Khudawadi Lao Lepcha Limbu "
    "Linear_A Linear_B Lisu Lycian Lydian Mahajani Malayalam Mandaic Manichaean Marchen Meetei_Mayek Mende_Kikakui "
    "Meroitic_Cursive Meroitic_Hieroglyphs Miao Modi Mongolian Mro Multani Myanmar Nabataean New_Tai_Lue Newa Nko "
    "Ogham Ol_Chiki Old_Hungarian Old_Italic Old_North_Arabian Old_Permic Old_Persian Old_South_Arabian Old_Turkic "
    "Oriya Osage Osmanya Pahawh_Hmong Palmyrene Pau_Cin_Hau Phags_Pa Phoenician Psalter_Pahlavi Rejang Runic "
    "Samaritan Saurashtra Sharada Shavian Siddham SignWriting Sinhala Sora_Sompeng Sundanese Syloti_Nagri Syriac "
    "Tagalog Tagbanwa Tai_Le Tai_Tham Tai_Viet Takri Tamil Tangut Telugu Thaana Thai Tibetan Tifinagh Tirhuta "
    "Ugaritic Vai Warang_Citi Yi ";

/// Japanese's three scripts count as one, with the long vowel mark. A space belongs to none.
Finder find_script_runs() {
  std::string pattern =
      R"(\p{sc:Latin}+|[\p{sc:Han}\p{sc:Hiragana}\p{sc:Katakana}\x{30FC}]+|[^\P{sc:Common} \x{30FC}]+)";
  for (const std::string& script : split(kScripts, " ")) {
    pattern += fmt::format(R"(|\p{{sc:{}}}+)", script);
  }
  return find_regex(pattern);
}

}  // namespace

PreTokenizer make_script_pre_tokenizer(const Part& part) {
  part.allow_only({});
  return [find = find_script_runs()](const Text& text, const WordSink& sink) {
    std::optional<size_t> start;  // As in `tokenizers`, what comes before the first script is lost.
    std::string previous;
    find(text.bytes, [&](size_t begin, size_t end) {
      const std::string_view run = text.bytes.substr(begin, end - begin);
      int runs = 0;
      find(previous.append(run), [&](size_t /*begin*/, size_t /*end*/) { ++runs; });
      if (start && runs > 1) {
        sink(text.between(*start, begin));
      }
      start = start && runs == 1 ? start : begin;
      previous = run;
    });
    sink(text.between(start.value_or(text.bytes.size()), text.bytes.size()));
  };
}

}  // namespace stoker::models::tokenization
