#include "shoal/io/hdf5_file.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "shoal/io/valid_utf8.h"
#include "support/scratch_folder.h"

namespace shoal::hdf5 {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Hdf5File : public ::testing::Test {
 protected:
  void write(const Shape& shape, const std::vector<char>& values) const {
    File file = File::create(path);
    file.create_dataset("/a/b", Type::u8, shape).write<char>(0, values);
    file.commit();
  }

  testing::ScratchFolder scratch;
  std::filesystem::path path = scratch.path() / "file.h5";
};

TEST_F(Hdf5File, RowsLargerThanOneTransferKeepTheirOrder) {
  std::vector<char> values(std::size_t{2} * 3 * 1'500'001);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<char>(i % 101);
  }
  write({2, 3, 1'500'001}, values);
  const std::vector<char> second = File::open(path).open_dataset("/a/b", Type::u8).read<char>(1, 1);
  EXPECT_TRUE(std::ranges::equal(second, std::span(values).last(values.size() / 2)));

  std::ifstream raw(path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(raw), {});
  EXPECT_NE(bytes.find(values.data(), 0, values.size()), std::string::npos);
}

TEST_F(Hdf5File, WhatIsAbsentOrOfAnotherTypeIsRefusedByName) {
  write({1}, {'x'});
  const File file = File::open(path);
  EXPECT_TRUE(file.has("/a/b"));
  EXPECT_FALSE(file.has("/c/b"));
  EXPECT_THAT([&] { file.open_dataset("/a/c", Type::u8); }, ThrowsMessage<InputError>(HasSubstr("/a/c")));
  EXPECT_THAT([&] { file.open_dataset("/a/b", Type::f32); }, ThrowsMessage<InputError>(HasSubstr("float32")));
  EXPECT_THAT([&] { file.attribute<Index>("/a", "n"); }, ThrowsMessage<InputError>(HasSubstr("'n' of /a")));
  EXPECT_THROW(file.open_dataset("/a/b", Type::u8).read<char>(0, 2), InputError);
}

TEST_F(Hdf5File, AnExistingFileIsNotOverwritten) {
  write({1}, {'x'});
  EXPECT_THAT([&] { File::create(path); }, ThrowsMessage<Error>(HasSubstr("File exists")));
}

TEST_F(Hdf5File, ALockOnTheFileDoesNotMatter) {
  write({1}, {'x'});
  const int descriptor = ::open(path.c_str(), O_RDWR);
  ASSERT_EQ(::flock(descriptor, LOCK_EX), 0);
  EXPECT_NO_THROW(File::open(path));
  ::close(descriptor);
}

TEST(ValidUtf8, CharactersStayAndOtherBytesAreSpelledOut) {
  EXPECT_EQ(to_valid_utf8("aé€\U0010FFFF\\"), "aé€\U0010FFFF\\");
  EXPECT_EQ(to_valid_utf8("\xe2\x82"), R"(\xe2\x82)");                  // Cut short.
  EXPECT_EQ(to_valid_utf8("\xc0\xaf"), R"(\xc0\xaf)");                  // Longer than need be.
  EXPECT_EQ(to_valid_utf8("\xed\xa0\x80"), R"(\xed\xa0\x80)");          // A surrogate.
  EXPECT_EQ(to_valid_utf8("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)");  // Past the last character.
}

}  // namespace
}  // namespace shoal::hdf5
