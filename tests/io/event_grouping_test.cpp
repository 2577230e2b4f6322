// Whatever the ranks and the memory, a log is grouped as a plain sort would.
#include <gmock/gmock.h>

#include <numeric>
#include <tuple>

#include "shoal/framework/random.h"
#include "support/event_logs.h"
#include "support/refusal.h"
#include "support/scratch_folder.h"
#include "support/world.h"

namespace shoal::testing {
namespace {

using ::testing::HasSubstr;

constexpr Index kLeastMemory = Index{1} << 16;

struct Event {
  Id user;
  std::int64_t time;
  Id item;
};

// One user has a third of the events, and many events share a time.
std::vector<Event> random_events(Index count, Index users) {
  const RandomKey key = RandomKey(11).with(count);
  std::vector<Event> events;
  events.reserve(count);
  for (Index i = 0; i < count; ++i) {
    events.push_back({i % 3 == 0 ? -5 : key.with("user").below(i, users),
                      1'700'000'000 + key.with("time").below(i, 500), key.with("item").below(i, 300)});
  }
  return events;
}

// Only the first rank's files are read. The second of them is empty.
std::string write_parts(const ScratchFolder& folder, const std::vector<Event>& events, Index files) {
  std::vector<std::string> texts(files, "user,item,time,count\n");
  for (Index i = 0; i < count_of(events); ++i) {
    const Index file = i * files / count_of(events);
    texts[file == 1 ? 0 : file] +=
        fmt::format("{},{},{},{}\n", events[i].user, events[i].item, events[i].time, i);
  }
  for (Index file = 0; file < files; ++file) {
    folder.write(fmt::format("part-{}.csv", file), texts[file]);
  }
  return folder.path() / "part-*";
}

EventLogFormat format_with(Ties ties) {
  EventLogFormat format{.ties = ties};
  format.features.columns.push_back({.name = "count", .type = ColumnSpec::Type::id, .from = {"count"}});
  return format;
}

bool is_last_rank() {
  return world().all().rank() + 1 == world().all().size();
}

void expect_sorted(const EventLog& log, const std::vector<Event>& events) {
  std::vector<Index> order(events.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index i) { return std::tuple(events[i].user, events[i].time, i); });
  ASSERT_EQ(log.items.size(), events.size());
  for (std::size_t i = 0; i < order.size(); ++i) {
    const Event& event = events[order[i]];
    const auto user = std::ranges::upper_bound(log.offsets, static_cast<Index>(i)) - log.offsets.begin() - 1;
    ASSERT_EQ(std::tuple(log.users[user], log.times[i], log.items[i], log.values[2 * i]),
              std::tuple(event.user, event.time, event.item, order[i]));
  }
}

TEST(DistributedGrouping, IsAStableSortInAnyMemory) {
  for (const auto& [count, users, files] : {std::tuple(20'000, 900, 6), {20'000, 900, 1}, {2, 1, 1}}) {
    const ScratchFolder folder;
    DataCache cache(folder.path() / "cache");
    const std::vector<Event> events = random_events(count, users);
    const std::string files_of_log = write_parts(folder, events, files);
    for (const Index bytes : {kLeastMemory, EventMemory::kUsualBytes}) {
      SCOPED_TRACE(fmt::format("{} events in {} files and {} bytes", count, files, bytes));
      const EventLog log =
          read_whole_log(world().all(), {files_of_log}, format_with(Ties::file_order), {cache, bytes});
      EXPECT_EQ(log.spilled_bytes > 0, bytes == kLeastMemory && count > 2);
      if (is_last_rank()) {
        expect_sorted(log, events);
      }
    }
    EXPECT_TRUE(!std::filesystem::exists(folder.path() / "cache") ||
                std::filesystem::is_empty(folder.path() / "cache"));
  }
}

TEST(DistributedGrouping, ShufflesTiesAsOneRankDoes) {
  const ScratchFolder folder;
  DataCache cache(folder.path() / "cache");
  const std::string files = write_parts(folder, random_events(5000, 40), 5);
  const EventLog alone = read_whole_log({files}, format_with(Ties::shuffle));
  const EventLog spread =
      read_whole_log(world().all(), {files}, format_with(Ties::shuffle), {cache, kLeastMemory});
  EXPECT_EQ(spread.fingerprint, alone.fingerprint);
  EXPECT_EQ(spread.catalogue, alone.catalogue);
  if (is_last_rank()) {
    EXPECT_EQ(spread.values, alone.values);
  }
}

TEST(DistributedGrouping, SettlesDatesAndNamesByAllFiles) {
  const ScratchFolder folder;
  DataCache cache(folder.path() / "cache");
  folder.write("part-0", "1,apple,01/02/2024\n");
  folder.write("part-1", "1,pear,31/01/2024\n");
  const EventLog log = read_whole_log(world().all(), {folder.path() / "part-*"}, {}, {cache});
  EXPECT_EQ(log.item_names.size(), 2);
  if (is_last_rank()) {
    EXPECT_THAT(log.times, ::testing::ElementsAre(1'706'659'200, 1'706'745'600));
  }
}

TEST(DistributedGrouping, EveryRankHearsOfABadRowOrAnUnusableCache) {
  const ScratchFolder folder;
  const std::string files = write_parts(folder, random_events(5000, 40), 3);
  DataCache in_a_file(folder.path() / "part-0.csv" / "cache");
  try {
    read_whole_log(world().all(), {files}, {}, {in_a_file, kLeastMemory});
    ADD_FAILURE() << "it spilled to a folder that cannot exist";
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), HasSubstr("data.cache"));
  }
  folder.write("part-3.csv", "1,2,1700000000\n1,,1700000000\n");
  EXPECT_THAT(refusal([&] { read_whole_log(world().all(), {files}, {}, {in_a_file}); }),
              HasSubstr("part-3.csv, line 2, column 2 (the item)"));
}

}  // namespace
}  // namespace shoal::testing
