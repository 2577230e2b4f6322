#include "shoal/io/text_source.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "shoal/framework/random.h"
#include "shoal/io/decompression.h"
#include "shoal/io/text.h"
#include "support/refusal.h"
#include "support/scratch_folder.h"
#include "text_fixtures.h"

namespace shoal::testing {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;

std::string random_lines(int count) {
  std::string text;
  for (int line = 0; line < count; ++line) {
    text += fmt::format("{}\n", RandomKey(1).bits64(line));
  }
  return text;
}

std::string unpacked(const std::string& bytes, std::size_t piece_size = 4096) {
  return read_all(*decompressed(std::make_unique<StringSource>(bytes)), piece_size);
}

std::string text_of(const std::string& bytes) {
  const ScratchFolder folder;
  return read_all(*open_text(folder.write("log.csv", bytes)));
}

std::string refusal_of(const std::string& bytes) {
  return refusal([&] { text_of(bytes); });
}

class Decompression : public ::testing::TestWithParam<std::string (*)(std::string)> {};
INSTANTIATE_TEST_SUITE_P(Formats, Decompression, ::testing::Values(gzip, xz, zstd));

TEST_P(Decompression, StreamsInPiecesOfAnySize) {
  const std::string text = random_lines(20'000);
  const std::string packed = GetParam()(text);
  for (const std::size_t piece_size : {std::size_t{7}, text.size(), text.size() + 1}) {
    EXPECT_TRUE(unpacked(packed, piece_size) == text) << piece_size;
  }
}

TEST_P(Decompression, JoinsMembers) {
  const auto pack = GetParam();
  EXPECT_EQ(text_of(pack("a,b\n") + pack("") + pack("c,d\n")), "a,b\nc,d\n");
}

TEST_P(Decompression, RefusesEveryTruncation) {
  const std::string member = GetParam()(random_lines(5));
  const std::string packed = member + member;
  constexpr std::size_t kLongestMagic = 6;
  for (std::size_t size = kLongestMagic; size < packed.size(); ++size) {
    if (size != member.size()) {
      EXPECT_THAT(refusal([&] { unpacked(packed.substr(0, size)); }), HasSubstr("cut short")) << size;
    }
  }
}

TEST_P(Decompression, RefusesDamageAndTrailingText) {
  std::string packed = GetParam()(random_lines(100));
  EXPECT_THAT(refusal_of(packed + "1,2,3\n4,5,6\n7,8,9\n"), HasSubstr("damaged"));
  packed[packed.size() / 2] ^= 0x10;
  EXPECT_THAT(refusal_of(packed), AllOf(HasSubstr("log.csv"), HasSubstr("copy or download")));
}

TEST(TextSource, AcceptsPaddingThatCompressorsWrite) {
  EXPECT_EQ(text_of(gzip("a\n") + std::string(100, '\0')), "a\n");
  EXPECT_EQ(text_of("\x50\x2a\x4d\x18\x01\0\0\0x"s + zstd("a\n")), "a\n");
}

TEST(TextSource, ConvertsUtf16AndDropsMarks) {
  EXPECT_EQ(text_of("\ufeffuser"), "user");
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(text_of(utf16(u"\ufeffé,海,🐟", big_endian)), "é,海,🐟");
    EXPECT_EQ(text_of(gzip(utf16(u"user,é", big_endian))), "user,é");
  }
}

TEST(TextSource, JoinsSurrogatesAcrossBlocks) {
  std::u16string wide = u"\ufeffa";
  std::string expected = "a";
  for (int i = 0; i < 10'000; ++i) {
    wide += u"🐟";
    expected += "🐟";
  }
  EXPECT_TRUE(text_of(utf16(wide, false)) == expected);
}

TEST(TextSource, RefusesBrokenUtf16) {
  EXPECT_THAT(refusal_of(utf16(u"\ufeffab", false) + "c"), HasSubstr("cut short"));
  EXPECT_THAT(refusal_of(utf16(u"\ufeffa\xd83d", false)), HasSubstr("cut short"));
  EXPECT_THAT(refusal_of(utf16(u"\ufeff\xd83dx", false)), HasSubstr("damaged"));
}

TEST(TextSource, NamesOtherFormats) {
  EXPECT_THAT(refusal_of("PK\x03\x04...."), HasSubstr("log.csv is a zip archive"));
  EXPECT_THAT(refusal_of("PK\x03\x04....[Content_Types].xml"), HasSubstr("save the sheet as CSV"));
  EXPECT_THAT(refusal_of("BZh91AY&SY"), HasSubstr("bzip2"));
  EXPECT_THAT(refusal_of("PAR1\x15\x04"), HasSubstr("Parquet"));
  EXPECT_THAT(refusal_of(gzip(std::string(257, '\0') + "ustar\0"s)), HasSubstr("tar archive"));
  EXPECT_THAT(refusal_of(gzip(xz("a"))), HasSubstr("compressed twice"));
  EXPECT_THAT(refusal_of("{\"user\": 1}"), HasSubstr("JSON"));
  EXPECT_EQ(text_of("PAR1,BZh9,PK"), "PAR1,BZh9,PK");
}

TEST(Text, ShowsDataSafely) {
  EXPECT_EQ(excerpt("é\t\x1b[2J"), "\"é\\t\\u001B[2J\"");
  EXPECT_EQ(excerpt(std::string(59, 'a') + "éé"), fmt::format("\"{}...\"", std::string(59, 'a')));
}

}  // namespace
}  // namespace shoal::testing
