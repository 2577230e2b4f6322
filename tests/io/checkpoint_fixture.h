// A small model whose every value follows from an id and a seed, so that any rank can check any row.
#pragma once

#include <gmock/gmock.h>

#include <fstream>
#include <iterator>
#include <set>

#include "shoal/io/checkpoint.h"
#include "support/scratch_folder.h"
#include "support/write_checkpoint.h"

namespace shoal::testing {

inline TableSchema item_schema(Index dim = 3) {
  return {.name = "item", .dim = dim, .state = {{"m", dim}, {"sum", 1}}, .has_names = true};
}

inline TableRows make_rows(const TableSchema& schema, std::span<const Id> ids, int seed) {
  TableRows rows{.ids = {ids.begin(), ids.end()}};
  rows.state.resize(schema.state.size());
  for (const Id id : ids) {
    const auto base = static_cast<float>(id % 10007 + seed);
    for (Index k = 0; k < schema.dim; ++k) {
      rows.weights.push_back(base + static_cast<float>(k) / 8);
    }
    for (std::size_t s = 0; s < schema.state.size(); ++s) {
      for (Index k = 0; k < schema.state[s].width; ++k) {
        rows.state[s].push_back(-base * static_cast<float>(s + 2) - static_cast<float>(k));
      }
    }
    rows.counts.push_back(id / 2 + seed);
    rows.last_seen.push_back(id / 3 - seed);
    if (schema.has_names) {
      rows.names.push_back(fmt::format("item {}", id));
    }
  }
  return rows;
}

inline TableShard make_shard(const TableSchema& schema, const std::vector<Id>& ids, int seed = 0) {
  return {schema, count_of(ids), [=](Index first, Index count) {
            return make_rows(schema, std::span(ids).subspan(first, count), seed);
          }};
}

// The ids below `end` that `rank` of `ranks` owns.
inline std::vector<Id> ids_of(int rank, int ranks, Id end) {
  std::vector<Id> ids;
  for (Id id = rank; id < end; id += ranks) {
    ids.push_back(id);
  }
  return ids;
}

// Checks every value of the wanted rows, and returns their ids.
inline std::multiset<Id> check_rows(
    const CheckpointReader& reader, const TableSchema& schema, int seed = 0,
    const std::function<bool(Id)>& wanted = [](Id) { return true; }) {
  std::multiset<Id> ids;
  reader.read_rows(schema.name, wanted, [&](const TableRows& rows) {
    const TableRows expected = make_rows(schema, rows.ids, seed);
    EXPECT_EQ(rows.weights, expected.weights);
    EXPECT_EQ(rows.state, expected.state);
    EXPECT_EQ(rows.counts, expected.counts);
    EXPECT_EQ(rows.last_seen, expected.last_seen);
    EXPECT_EQ(rows.names, expected.names);
    ids.insert(rows.ids.begin(), rows.ids.end());
  });
  return ids;
}

inline std::string file_bytes(const std::filesystem::path& file) {
  std::ifstream input(file, std::ios::binary);
  return {std::istreambuf_iterator<char>(input), {}};
}

// Flips a bit in the first place where `file` holds `values`.
template <class Values>
void flip_a_bit(const std::filesystem::path& file, const Values& values) {
  std::string bytes = file_bytes(file);
  const std::span span(values);
  const std::size_t position = bytes.find(reinterpret_cast<const char*>(span.data()), 0, span.size_bytes());
  bytes.at(position) ^= 1;
  std::ofstream(file, std::ios::binary) << bytes;
}

inline std::set<std::string> names_in(const std::filesystem::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    names.insert(entry.path().filename().string());
  }
  return names;
}

template <class Thrown = InputError, class... Words>
auto throws_naming(const Words&... words) {
  return ::testing::ThrowsMessage<Thrown>(::testing::AllOf(::testing::HasSubstr(words)...));
}

class CheckpointFixture : public ::testing::Test {
 protected:
  static constexpr Id kIds = 40;

  std::vector<Id> my_ids() const { return ids_of(all.rank(), all.size(), kIds); }
  bool is_last_rank() const { return all.rank() == all.size() - 1; }
  std::string last_shard(Index step) const { return fmt::format("step-{}-rank-{}.h5", step, all.size() - 1); }

  std::filesystem::path save_in(const std::filesystem::path& where, Index step, int seed) {
    return write_checkpoint(all, where, {.step = step, .job = "seed = 1\n"}, dense,
                            {make_shard(item_schema(), my_ids(), seed)});
  }
  std::filesystem::path save(Index step, int seed = 0) { return save_in(folder, step, seed); }

  // Changes files while no rank looks at them.
  void on_rank_zero(const std::function<void()>& change) {
    barrier(all);
    collectively(all, [&] {
      if (all.rank() == 0) {
        change();
      }
    });
  }

  void expect_latest(Index step, int seed = 0) const {
    const CheckpointReader reader(folder / "latest");
    EXPECT_EQ(reader.state().step, step);
    EXPECT_EQ(count_of(check_rows(reader, item_schema(), seed)), kIds);
  }

  Communicator& all = world().all();
  ScratchFolder scratch;
  std::filesystem::path run = std::filesystem::canonical(scratch.path()) / "run";
  std::filesystem::path folder = run / "checkpoints";
  std::vector<DenseRecord> dense{{"head.weight", {2, 2}, {1.5F, 2.5F, 3.5F, 4.5F}, {{"m", {5, 6, 7, 8}}}}};
};

}  // namespace shoal::testing
