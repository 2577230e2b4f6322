#include "shoal/bench/table_training.h"

#include <cmath>
#include <numeric>

#include "shoal/layers/embedding/table_contents.h"

namespace shoal {
namespace {

constexpr double kLearningRate = 0.01;
constexpr double kEpsilon = 1e-3;

std::vector<std::int32_t> numbers_up_to(Index last) {
  std::vector<std::int32_t> numbers(last + 1);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

TableTraining::Workload TableTraining::usual_workload(Index rows, Index batch_size) {
  const UpdateRule sgd{UpdateRule::Kind::sgd, {kLearningRate}, 0.9, 0.999, kEpsilon};
  return {.ids = {kTables, rows, batch_size, 16},
          .table = {"", kDim, Initializer::uniform(0.02), sgd},
          .first_rows = rows};
}

TableTraining::TableTraining(Context& context, const Workload& work)
    : device_(context.device()),
      work_(work),
      share_(shard_extent(work.ids.batch_size, context.ranks().size(), context.ranks().rank())),
      stream_(device_, work.ids),
      offsets_(device_, numbers_up_to(share_.size())),
      facts_(device_, 2),
      ids_(device_, 2 * kTables * share_.size()),
      outputs_(device_),
      gradients_(device_),
      embeddings_(device_, context.groups().all(), RandomKey(1)) {
  outputs_.resize(kTables * share_.size(), kDim);
  gradients_.resize(kTables * share_.size(), kDim);
  bytes_before_tables_ = device_.live_bytes();
  for (Index table = 0; table < kTables; ++table) {
    add_table(table);
  }
}

void TableTraining::take_steps(Index count) {
  for (const Index end = step_ + count; step_ < end;) {
    ++step_;
    const Batch& batch = step_ == 1 ? feed(step_) : batches_[step_ % 2];
    embeddings_.begin_step(batch, true, &feed(step_ + 1));
    embeddings_.run_step([this] {
      embeddings_.forward();
      embeddings_.route_ahead();
      embeddings_.backward();
      embeddings_.update();
    });
    embeddings_.end_step();
  }
}

void TableTraining::check_first_step() {
  take_steps(1);
  embeddings_.begin_step(batches_[1], false);
  embeddings_.forward();
  const Index table = kTables - 1;
  const std::vector<float> got = read_tensor(device_, part_of(outputs_, table));
  const Index size = work_.ids.batch_size;
  const Array<Id> all_ids(device_, kTables * size);
  stream_.write(1, 0, size, all_ids.data());
  const std::vector<Id> ids = download(device_, all_ids.data() + table * size, size);
  const std::unordered_map<Id, std::vector<double>> want = plain_first_step(table, ids);
  for (Index i = 0; i < count_of(got); ++i) {
    const double error = std::abs(got[i] - want.at(ids[share_.begin + i / kDim])[i % kDim]);
    ensure(error < 2e-5, "a row differs from the reference by {:.2g}", error);
  }
}

Tensor TableTraining::part_of(const TensorBuffer& buffer, Index table) const {
  return buffer.view().slice(table * share_.size(), share_.size());
}

void TableTraining::add_table(Index table) {
  TableSpec spec = work_.table;
  spec.name = std::to_string(table);
  Lookup& lookup = embeddings_.add(spec);
  lookup.add_feature({static_cast<int>(table), work_.bags, false,
                      [this, table] { return part_of(outputs_, table); },
                      [this, table] {
                        return part_of(gradients_, table);
                      }});
  std::vector<Id> ids = scattered_ids(table, 0, work_.first_rows);
  std::erase_if(ids, [&](Id id) { return !lookup.owns(id); });
  add_ids(lookup.table(), ids);
  fill_with_gradients(device_, part_of(gradients_, table), table, share_.begin);
}

const Batch& TableTraining::feed(Index step) {
  const Index turn = step % 2;
  Id* ids = ids_.data() + turn * kTables * share_.size();
  stream_.write(step, share_.begin, share_.size(), ids);
  host_facts_[step % kFactsInFlight].step = step;
  device_.copy(facts_.data() + turn, &host_facts_[step % kFactsInFlight], sizeof(StepFacts));
  Batch& batch = batches_[turn];
  batch = {{share_.size(), share_.size(), 1, offsets_.data()}, facts_.data() + turn};
  for (Index table = 0; table < kTables; ++table) {
    batch.fields.push_back(ids + table * share_.size());
    batch.bags.push_back({offsets_.data(), batch.fields.back(), nullptr, share_.size()});
  }
  batch.step = step;
  return batch;
}

std::unordered_map<Id, std::vector<double>> TableTraining::plain_first_step(Index table,
                                                                            const std::vector<Id>& ids) {
  std::unordered_map<Id, std::vector<double>> rows;
  std::unordered_map<Id, Index> counts;
  for (Index position = 0; position < count_of(ids); ++position) {
    std::vector<double>& sums = rows.try_emplace(ids[position], kDim).first->second;
    ++counts[ids[position]];
    for (Index c = 0; c < kDim; ++c) {
      sums[c] += made_up_gradient(table, position, c);
    }
  }
  const RandomKey key = embeddings_.all()[table].table().key();
  const bool adam = work_.table.rule.kind == UpdateRule::Kind::adam;
  for (auto& [id, row] : rows) {
    const bool has_row = work_.first_rows == work_.ids.known_ids || counts[id] >= work_.table.admit_count;
    for (Index c = 0; c < kDim; ++c) {
      const double direction = adam ? row[c] / (std::abs(row[c]) + kEpsilon) : row[c];
      row[c] = has_row ? work_.table.initializer(key.with(id), c) - kLearningRate * direction : 0;
    }
  }
  return rows;
}

}  // namespace shoal
