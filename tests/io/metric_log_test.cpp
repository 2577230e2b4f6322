#include "shoal/io/metric_log.h"

#include <gmock/gmock.h>

#include <cmath>

#include "io/file_size_limit.h"
#include "support/scratch_folder.h"

namespace shoal {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::string line(Index step, std::string_view split = "train") {
  return fmt::format("{{\"step\":{},\"split\":\"{}\"}}\n", step, split);
}

class MetricLogTest : public ::testing::Test {
 protected:
  std::string contents() const {
    std::ifstream input(file, std::ios::binary);
    return {std::istreambuf_iterator<char>(input), {}};
  }

  std::string after_reopening(const std::string& before, Index keep_through_step) const {
    scratch.write("metrics.jsonl", before);
    MetricLog(file, keep_through_step).write(99, "train", {});
    return contents();
  }

  testing::ScratchFolder scratch;
  std::filesystem::path file = scratch.path() / "metrics.jsonl";
};

TEST_F(MetricLogTest, ALineIsInTheFileAtOnceWithShortestNumbers) {
  MetricLog log(file, 0);
  log.write(1, "test", {{"loss", 0.1}, {"hr@10", 0.1 + 0.2}, {"rows", 3706}, {"a\"b", 1e-20}, {"auc", NAN}});
  EXPECT_EQ(contents(), R"({"step":1,"split":"test","loss":0.1,"hr@10":0.30000000000000004,)"
                        R"("rows":3706,"a\"b":1e-20,"auc":null})"
                        "\n");
  log.sync();
  EXPECT_TRUE(log.has(1, "test"));
  EXPECT_FALSE(log.has(1, "train"));
  EXPECT_THROW(log.write(2, "test", {{"step", 3}}), Error);
}

TEST_F(MetricLogTest, ResumingDropsLaterSteps) {
  scratch.write("metrics.jsonl", line(1) + line(2) + line(2, "test") + line(3));
  MetricLog log(file, 2);
  EXPECT_TRUE(log.has(2, "test"));
  EXPECT_FALSE(log.has(3, "train"));
  log.write(3, "train", {});
  EXPECT_EQ(contents(), line(1) + line(2) + line(2, "test") + line(3));
}

TEST_F(MetricLogTest, WhatACrashToreIsDropped) {
  EXPECT_EQ(after_reopening(line(1) + R"({"step":2,"spl)", 5), line(1) + line(99));
  EXPECT_EQ(after_reopening(line(1) + std::string(9, '\0') + "5}\n" + line(7), 5), line(1) + line(99));
}

TEST_F(MetricLogTest, AFileThatAnEditorSavedKeepsItsLines) {
  const std::string first = "\xef\xbb\xbf{\"split\": \"train\", \"step\": 1}\r\n";
  EXPECT_EQ(after_reopening(first + "\r\n" + R"({"step":2,"split":"train"})", 5), first + line(2) + line(99));
}

TEST_F(MetricLogTest, AForeignLineIsRefusedAndNothingIsLost) {
  const std::string before = line(1) + "[2]\n" + line(3);
  EXPECT_THAT([&] { after_reopening(before, 1); }, ThrowsMessage<InputError>(HasSubstr("metrics.jsonl:2:")));
  EXPECT_EQ(contents(), before);
}

TEST_F(MetricLogTest, AFullDiskIsReportedAndLeavesWholeLines) {
  MetricLog log(file, 0);
  log.write(1, "train", {});
  log.write(2, "train", {});
  const auto append = [&] {
    const testing::FileSizeLimit limit(count_of(contents()) + 5);
    log.write(3, "train", {});
  };
  const auto trim = [&] {
    const testing::FileSizeLimit limit(5);
    const MetricLog reopened(file, 1);
  };
  EXPECT_THAT(append, ThrowsMessage<Error>(HasSubstr("metrics.jsonl: cannot write")));
  EXPECT_THAT(trim, ThrowsMessage<Error>(HasSubstr("metrics.jsonl: cannot write")));
  EXPECT_FALSE(log.has(3, "train"));
  EXPECT_EQ(contents(), line(1) + line(2));
}

}  // namespace
}  // namespace shoal
