#include "layers/table_trial.h"

#include <algorithm>

#include "support/scratch_folder.h"

namespace shoal::testing {
namespace {

// Each of these describes the first difference, if there is one.

std::string difference(const std::vector<double>& got, const std::vector<double>& want, double tolerance) {
  if (got.size() != want.size()) {
    return fmt::format("{} values, want {}", got.size(), want.size());
  }
  double largest = 0;
  for (const double value : want) {
    largest = std::max(largest, std::abs(value));
  }
  for (std::size_t c = 0; c < got.size(); ++c) {
    const bool near = std::abs(got[c] - want[c]) <= tolerance * (1 + largest);
    if (!near) {
      return fmt::format("column {} is {}, want {}", c, got[c], want[c]);
    }
  }
  return "";
}

std::string difference(const TableEntry& got, const TableEntry& want, double tolerance) {
  if (got.count != want.count || got.last_seen != want.last_seen) {
    return fmt::format("count {} and last_seen {}, want {} and {}", got.count, got.last_seen, want.count,
                       want.last_seen);
  }
  for (const auto& [name, values] : want.row.state) {
    if (const std::string found = difference(got.row.state.at(name), values, tolerance); !found.empty()) {
      return fmt::format("{}: {}", name, found);
    }
  }
  return difference(got.row.weights, want.row.weights, tolerance);
}

std::string difference(const std::map<Id, TableEntry>& got, const std::map<Id, TableEntry>& want,
                       double tolerance) {
  for (const auto& [id, entry] : got) {
    if (!want.contains(id)) {
      return fmt::format("id {} (count {}, last_seen {}) should not be there", id, entry.count,
                         entry.last_seen);
    }
  }
  for (const auto& [id, entry] : want) {
    const std::string found = got.contains(id) ? difference(got.at(id), entry, tolerance) : "missing";
    if (!found.empty()) {
      return fmt::format("id {}: {}", id, found);
    }
  }
  return "";
}

std::string difference(const Answers& got, const Answers& want, double tolerance) {
  for (const auto& [token, answers] : got) {
    for (std::size_t reader = 0; reader < answers.size(); ++reader) {
      const Answer& right = want.at(token)[reader];
      const std::string found =
          answers[reader].missing == right.missing
              ? difference(answers[reader].values, right.values, tolerance)
              : fmt::format("{} ids without a row, want {}", answers[reader].missing, right.missing);
      if (!found.empty()) {
        return fmt::format("token {}, reader {}: {}", token, reader, found);
      }
    }
  }
  return "";
}

}  // namespace

Group* first_ranks(int count, Device& device) {
  const auto make = [&]() -> std::shared_ptr<void> {
    const int rank = world().all().rank();
    std::unique_ptr<Communicator> ranks = world().all().split(rank < count ? 0 : 1, rank);
    return rank < count ? std::make_shared<Group>(std::move(ranks), device) : nullptr;
  };
  return static_cast<Group*>(kept_object(fmt::format("first {} on {}", count, device.name()), make).get());
}

Group& lone_group(Device& device) {
  return kept<Group>("lone on " + device.name(),
                     [&] { return std::make_unique<Group>(make_solo_communicator(), device); });
}

TableImage owned_part(TableImage whole, const Lookup& lookup) {
  const auto is_foreign = [&](const auto& entry) {
    return !lookup.owns(entry.first);
  };
  std::erase_if(whole.rows, is_foreign);
  std::erase_if(whole.waiting, is_foreign);
  return whole;
}

::testing::AssertionResult is_like(const TableImage& got, const TableImage& want, double tolerance) {
  if (const std::string found = difference(got.rows, want.rows, tolerance); !found.empty()) {
    return ::testing::AssertionFailure() << "rows: " << found;
  }
  if (const std::string found = difference(got.waiting, want.waiting, tolerance); !found.empty()) {
    return ::testing::AssertionFailure() << "waiting: " << found;
  }
  return ::testing::AssertionSuccess();
}

TableTrial::TableTrial(Device& device, Group* group, const TableSetup& setup, double tolerance)
    : device_(device), setup_(setup), tolerance_(tolerance), plain_(setup) {
  if (group != nullptr) {
    rig_ = std::make_unique<TableRig>(device, *group, setup);
  }
}

void TableTrial::add(Index table, const std::vector<Id>& ids) {
  for (const Id id : ids) {
    plain_.add(table, id);
  }
  if (rig_) {
    rig_->add(table, ids);
  }
}

void TableTrial::take(std::span<const TableStep> steps) {
  bool agreed = true;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    step_ = steps[i].step;
    const Answers want = plain_.take(steps[i]);
    const Answers got = rig_ ? rig_->take(steps[i], announced_after(steps, i)) : Answers{};
    if (const std::string found = difference(got, want, tolerance_); agreed && !found.empty()) {
      agreed = false;
      ADD_FAILURE() << (steps[i].training ? "step " : "evaluation after step ") << step_ << ", " << found;
    }
  }
}

void TableTrial::check_tables() {
  const std::map<std::string, double> figures = rig_ ? rig_->take_figures() : std::map<std::string, double>{};
  for (Index table = 0; table < count_of(setup_.tables); ++table) {
    const PlainTables::Events events = plain_.take_events(table);
    if (rig_) {
      check_table(table, events, figures);
    }
  }
}

void TableTrial::check_table(Index table, const PlainTables::Events& events,
                             const std::map<std::string, double>& figures) {
  const TableSpec& spec = setup_.tables[table];
  SCOPED_TRACE(fmt::format("table '{}' after step {}", spec.name, step_));
  const TableImage& whole = plain_.image(table);
  const TableImage shard = rig_->image(table);
  EXPECT_TRUE(is_like(shard, owned_part(whole, rig_->lookup(table)), tolerance_));

  const Group& group = rig_->embeddings().group();
  const Id ranks = group.size();
  const auto is_mine = [&](const auto& row) {
    return (row.first % ranks + ranks) % ranks == group.rank();
  };
  EXPECT_TRUE(spec.sharding != Sharding::modulo || std::ranges::all_of(shard.rows, is_mine));

  const auto rows = static_cast<double>(whole.rows.size());
  std::map<std::string, double> want{{"rows", rows},
                                     {"admitted", events.admitted},
                                     {"rejected", events.rejected},
                                     {"evicted", events.evicted}};
  if (events.occurrences > 0) {
    want["unique_ratio"] = static_cast<double>(events.distinct) / static_cast<double>(events.occurrences);
  }
  if (spec.admit_count > 1) {
    want["waiting"] = static_cast<double>(whole.waiting.size());
  }
  if (spec.max_rows) {
    want["load"] = rows / static_cast<double>(*spec.max_rows);
  }
  if (ranks == 1) {
    want["bytes_sent"] = 0;
  }
  const Index fullest = std::ranges::max(all_gather(group.host(), count_of(shard.rows)));
  if (rows > 0) {
    const Index owners = spec.sharding == Sharding::replicated ? 1 : ranks;
    want["owner_skew"] = static_cast<double>(fullest * owners) / rows;
  }
  for (const auto& [name, value] : want) {
    EXPECT_NEAR(figures.at(fmt::format("tables.{}.{}", spec.name, name)), value, 1e-9) << name;
  }
}

void TableTrial::move_to(Group* group) {
  check_tables();
  const ScratchFolder folder;
  if (rig_) {
    rig_->save(folder.path(), step_);
  }
  rig_.reset();
  barrier(world().all());
  if (group != nullptr) {
    rig_ = std::make_unique<TableRig>(device_, *group, setup_);
    rig_->load(folder.path());
  }
}

}  // namespace shoal::testing
