#include "shoal/io/progress.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

// The lines that a terminal would show for `output`, without trailing spaces.
std::vector<std::string> screen(std::string_view output) {
  std::vector<std::string> lines(1);
  std::size_t column = 0;
  for (const char character : output) {
    if (character == '\n') {
      lines.emplace_back();
    }
    if (character == '\n' || character == '\r') {
      column = 0;
    } else {
      lines.back().replace(column++, 1, 1, character);
    }
  }
  for (std::string& line : lines) {
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return lines;
}

// Prints to a buffer that shows only what was flushed, like a pipe, on a clock that the test moves.
class ProgressTest : public ::testing::Test {
 protected:
  void TearDown() override {
    std::fclose(stream);
    std::free(buffer);
  }

  std::string_view output() const { return {buffer, size}; }

  char* buffer = nullptr;
  std::size_t size = 0;
  std::FILE* stream = ::open_memstream(&buffer, &size);
  double now = 100;
  Progress::Clock clock = [this] {
    return now;
  };
};

TEST_F(ProgressTest, PlainLinesComeFirstLastAndEveryTwoSeconds) {
  Progress progress(stream, false, 101, 110, clock);
  now += 9.5;  // A slow first step, which later speeds leave out.
  for (Index done = 1; done <= 10; ++done) {
    now += 0.5;
    progress.update(100 + done, 1.0 / static_cast<double>(done), 128 * done);
  }
  EXPECT_EQ(output(),
            "step 101/110, loss 1.0000, 12.8 samples/s, 1:30 left\n"
            "step 105/110, loss 0.20000, 256 samples/s, 0:03 left\n"
            "step 109/110, loss 0.11111, 256 samples/s, 0:01 left\n"
            "step 110/110, loss 0.10000, 256 samples/s, 0:00 left\n");
}

TEST_F(ProgressTest, TheBarIsRedrawnAtMostTenTimesASecondAndEndsItsLine) {
  {
    Progress progress(stream, true, 1, 1024, clock);
    for (Index step = 1; step <= 1024; ++step) {
      now += 1.0 / 512;
      progress.update(step, 0.5, 128 * step);
    }
  }
  EXPECT_EQ(std::ranges::count(output(), '\r'), 21);  // Twenty in two seconds, and the last step.
  EXPECT_THAT(
      screen(output()),
      ElementsAre("[####################] step 1024/1024  loss 0.50000  65.5k samples/s  0:00 left", ""));
}

TEST_F(ProgressTest, ANoteGoesAboveTheBarAndAnEarlyStopShowsItsStep) {
  {
    Progress progress(stream, true, 1, 4, clock);
    progress.note("starting");
    now += 3600;
    progress.update(1, 2.5, 3600);
    const std::string bar = screen(output()).back();
    EXPECT_EQ(bar, "[######-------------------] step 1/4  loss 2.5000  1.0 samples/s  3:00:00 left");
    progress.note("saved {}");
    EXPECT_THAT(screen(output()), ElementsAre("starting", "saved {}", bar));
    progress.update(2, 2.5, 7200);
  }
  EXPECT_THAT(
      screen(output()),
      ElementsAre("starting", "saved {}", ::testing::EndsWith("2/4  loss 2.5000  ? samples/s  ? left"), ""));
}

TEST_F(ProgressTest, HugeNumbersFitEightyColumns) {
  Progress progress(stream, true, 1'000'000'000'000, 9'000'000'000'000, clock);
  now += 1;
  progress.update(1'000'000'000'000, -1.2345e300, 1'000'000'000'000);
  EXPECT_THAT(screen(output()), ElementsAre(::testing::SizeIs(79)));
}

TEST_F(ProgressTest, TheBarFitsANarrowTerminal) {
  const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY);
  if (terminal < 0 || ::grantpt(terminal) != 0 || ::unlockpt(terminal) != 0) {
    GTEST_SKIP() << "this machine has no pseudo-terminals";
  }
  const winsize narrow{.ws_row = 24, .ws_col = 30};
  ASSERT_EQ(::ioctl(terminal, TIOCSWINSZ, &narrow), 0);
  std::FILE* to = ::fdopen(::open(::ptsname(terminal), O_WRONLY | O_NOCTTY), "w");
  ASSERT_NE(to, nullptr);
  Progress(to, true, 1, 4, clock).update(1, 2.5, 8);

  std::array<char, 256> shown{};
  ASSERT_GT(::read(terminal, shown.data(), shown.size() - 1), 0);
  EXPECT_THAT(screen(shown.data()).front(), ::testing::AllOf(StartsWith("step 1/4"), ::testing::SizeIs(29)));
  std::fclose(to);
  ::close(terminal);
}

}  // namespace
}  // namespace shoal
