#include "shoal/engine/plan/table_plan.h"

#include <algorithm>
#include <cmath>

#include "shoal/engine/plan/growth.h"
#include "shoal/engine/table_sharding.h"

namespace shoal {
namespace {

constexpr Index kPage = Index{2} << 20;  // Address space is backed in these.
constexpr Index kWord = sizeof(std::int32_t);

double mean_of(Index total, std::size_t count) {
  return static_cast<double>(total) / static_cast<double>(count);
}

std::vector<Id> ids_to_judge(const Lookup& lookup, const JobSample& sample, std::size_t table) {
  std::vector<Id> ids =
      lookup.catalogue().size() > 0 ? lookup.catalogue().to_host() : sample.tables[table].some;
  if (ids.empty()) {
    for (const Asked& part : sample.batches.front().tables[table]) {
      ids.insert(ids.end(), part.ids.begin(), part.ids.end());
    }
    sort_distinct(ids);
  }
  return ids;
}

}  // namespace

TablePlan::TablePlan(Context& context, Model& model, std::size_t table, const JobSample& sample,
                     std::span<const Asker> askers)
    : spec_(model.table_specs()[table]),
      ranks_(model.graph().settings().mesh.size()),
      on_gpus_(context.is_on_gpus()),
      clips_(model.clips()),
      serves_losses_(model.embeddings().all()[table].has_sources()),
      catalogue_(model.embeddings().all()[table].catalogue().size()),
      is_closed_(catalogue_ > 0 && spec_.keeps_every_id()) {
  count_rows(sample.tables[table]);
  find_skew(ids_to_judge(model.embeddings().all()[table], sample, table));
  std::vector<std::vector<Load>> loads(askers.size());
  Index most_received = 0;
  for (const SampledBatch& batch : sample.batches) {
    std::vector<Index> by_owner(ranks_);
    for (std::size_t asker = 0; asker < askers.size(); ++asker) {
      loads[asker].push_back(load_of(batch.tables[table], askers[asker], by_owner));
    }
    for (std::size_t asker = 0; asker < askers.size(); ++asker) {
      const Index received = by_owner[is_replicated() ? 0 : askers[asker].rank] * (ranks_ / count_of(askers));
      loads[asker].back().received = received;
      most_received = std::max(most_received, received);
    }
  }
  for (const std::vector<Load>& of_asker : loads) {
    costs_.push_back(cost_of(of_asker));
  }
  size_shard(most_received);
}

void TablePlan::count_rows(const IdCensus& census) {
  if (spec_.expected_rows || catalogue_ > 0) {
    rows_ = spec_.expected_rows.value_or(catalogue_);
    source_of_rows_ = spec_.expected_rows ? "expected_rows" : "catalogue";
  } else {
    rows_ = census.admitted;
    waiting_ = census.distinct - census.admitted;
    source_of_rows_ = "sample";
  }
  if (spec_.max_rows && *spec_.max_rows < rows_) {
    rows_ = *spec_.max_rows;
    source_of_rows_ = "max_rows";
  }
}

void TablePlan::find_skew(const std::vector<Id>& ids) {
  if (spec_.sharding != Sharding::modulo) {
    return;
  }
  std::vector<Index> by_owner(ranks_);
  for (const Id id : ids) {
    ++by_owner[owner_of(id, ranks_, spec_.sharding)];
  }
  const auto fullest = static_cast<double>(std::ranges::max(by_owner));
  const double mean = mean_of(count_of(ids), ranks_);
  // Well beyond what chance would give.
  if (fullest > 1.1 * mean + 5 * std::sqrt(mean) + 8) {
    skew_ = fullest / static_cast<double>(ids.size());
  }
}

Index TablePlan::of_a_rank(Index ids) const {
  return skew_ ? std::llround(*skew_ * static_cast<double>(ids))
               : ceil_div(ids, is_replicated() ? 1 : ranks_);
}

TablePlan::Load TablePlan::load_of(const std::vector<Asked>& parts, const Asker& asker,
                                   std::vector<Index>& by_owner) const {
  const IdShare share{asker.along_tensor, spec_.sharding, ranks_};
  Load load;
  std::vector<Id> ids;
  for (const Asked& part : parts) {
    if (!asker.runs(part.layer)) {
      continue;
    }
    const bool is_loss = part.layer == Asked::kLosses;
    load.has_losses = load.has_losses || is_loss;
    load.lists_terms = load.lists_terms || part.pools || (!is_loss && load.feature_positions > 0);
    load.positions += part.positions;
    load.feature_positions += is_loss ? 0 : part.positions;
    std::ranges::copy_if(part.ids, std::back_inserter(ids), [&](Id id) { return is_loss || share.has(id); });
  }
  sort_distinct(ids);
  load.distinct = count_of(ids);
  for (const Id id : ids) {
    const int owner = owner_of(id, ranks_, spec_.sharding);
    ++by_owner[owner];
    load.own += owner == asker.rank ? 1 : 0;
  }
  return load;
}

// Of one of the two routes.
Index TablePlan::route_bytes(const Load& load) const {
  const auto stage = [this](Index positions, Index summed) {
    const Index distinct = most_distinct(positions);
    return Deduplicator::bytes_for(positions, distinct) + Grouping::bytes_for(summed, distinct, on_gpus_);
  };
  Index bytes = stage(load.positions, load.feature_positions);
  if (ranks_ > 1) {
    const Index ordered = most_distinct(load.positions);
    bytes += ordered * kWord + Grouping::bytes_for(ordered, ranks_, on_gpus_) +
             stage(load.received, load.received);
  }
  return bytes;
}

Index TablePlan::flow_bytes(const Load& load) const {
  const Index here = ranks_ > 1 ? load.distinct : most_distinct(load.positions);
  const Index owned = most_distinct(ranks_ > 1 ? load.received : load.positions);
  const Index wire = ranks_ > 1 ? (load.distinct + load.received) * spec_.dim * size_of(spec_.wire) : 0;
  const Index fp32_rows = (load.has_losses ? 2 * here : 0) + (clips_ ? owned : 0);
  return wire + fp32_rows * spec_.dim * kWord + owned * (kWord + 1) +
         (load.lists_terms ? load.feature_positions * Index{sizeof(Term)} : 0);
}

TablePlan::Cost TablePlan::cost_of(std::span<const Load> loads) const {
  Cost cost;
  Growth route;
  Growth flow;
  Index distinct = 0;
  Index own = 0;
  Index received = 0;
  Index positions = 0;
  for (const Load& load : loads) {
    route.see(route_bytes(load));
    flow.see(flow_bytes(load));
    distinct += load.distinct;
    own += load.own;
    received += load.received;
    positions += load.feature_positions;
    cost.distinct.push_back(ranks_ > 1 ? load.distinct : most_distinct(load.positions));
  }
  cost.step_memory = 2 * route.bytes() + flow.bytes();

  const double sent = mean_of(is_replicated() ? distinct * (ranks_ - 1) : distinct - own, loads.size());
  const double answered = is_replicated() ? 0 : mean_of(received - own, loads.size());
  const Index row = spec_.dim * size_of(spec_.wire);
  cost.id_bytes = sent * kIdBytes;
  cost.row_bytes = answered * static_cast<double>(row + (serves_losses_ && !is_closed_ ? kWord : 0));
  cost.gradient_bytes = spec_.frozen ? 0 : sent * static_cast<double>(row);
  // Each position reads a row and writes it, and then reads its gradient. The owner reads a row for each
  // asker, sums their gradients, and reads and writes the row with its state.
  cost.touched_bytes = mean_of(
      3 * positions * spec_.dim * kWord + 2 * received * (row + RowStore::row_bytes(spec_)), loads.size());
  cost.host_bytes =
      spec_.cache_rows > 0 ? mean_of(2 * received * RowStore::row_bytes(spec_), loads.size()) : 0;
  return cost;
}

void TablePlan::size_shard(Index most_received) {
  // A table that takes new ids keeps room for a step of them.
  const Index slots = rows_of_a_rank() + (is_closed_ ? 0 : most_received);
  const auto pages = [](Index bytes) {
    return round_up(std::max<Index>(bytes, 1), kPage);
  };
  const auto store = [&](Index rows) {
    return pages(rows * spec_.dim * size_of(spec_.precision)) +
           count_of(spec_.state_names()) * pages(rows * spec_.rule.state_width(spec_.dim) * kWord);
  };
  const auto index = [&](Index ids) {
    constexpr Index kEntry = sizeof(IdEntry);
    return pages(ids * kEntry) + pages(ids * kWord) + pages(ids * (IdMap::kBytesPerId - kEntry - kWord));
  };
  const bool counts_exactly = spec_.admit_count > 1 && spec_.sketch_bytes == 0;
  device_bytes_ =
      index(slots) + spec_.sketch_bytes + (counts_exactly ? index(of_a_rank(waiting_) + most_received) : 0);
  if (spec_.cache_rows > 0) {
    device_bytes_ += store(spec_.cache_rows) + pages(slots * kWord);
    host_bytes_ = store(slots);
  } else {
    device_bytes_ += store(slots);
  }
}

}  // namespace shoal
