#include "shoal/layers/quantized/table_batch.h"

#include <algorithm>
#include <numeric>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

constexpr Index kMostWaitingPrefetches = 100;

Index bytes_out(const RowCoding& coding, OutputType type) {
  return type == OutputType::packed ? coding.bytes() : coding.dim * size_of(type);
}

}  // namespace

TableBatch::TableBatch(Device& device, Settings settings)
    : device_(device),
      settings_(std::move(settings)),
      repair_(device),
      repair_ahead_(device),
      violations_(device, 1) {
  const Index tables = count_of(settings_.tables);
  std::vector<Index>& features = settings_.feature_tables;
  require(tables > 0, "a lookup needs a table");
  if (features.empty()) {
    features.resize(tables);
    std::iota(features.begin(), features.end(), 0);
  }
  const bool pools = settings_.pooling != Pooling::none;
  const RowCoding& first = settings_.tables.front().coding;
  const Index usual_alignment = device.is_cuda() ? 16 : 1;
  std::vector<PackedTable*> cached;
  for (const auto& [coding, rows, placement] : settings_.tables) {
    const Index number = count_of(tables_);
    require(rows >= 1, "table {} has no rows", number);
    require(std::ranges::count(features, number) > 0, "no feature reads table {}", number);
    require(pools || coding.dim == first.dim, "without pooling, table {} must be as wide as the first",
            number);
    require(settings_.output != OutputType::packed || (!pools && coding.precision == Precision::int8),
            "packed output needs int8 tables, and no pooling");
    tables_.emplace_back(
        device, coding, rows, settings_.row_alignment > 0 ? settings_.row_alignment : usual_alignment,
        placement == Placement::device ? PackedTable::Home::device : PackedTable::Home::host);
    if (placement == Placement::cached) {
      cached.push_back(&tables_.back());
    }
  }
  for (const Index table : features) {
    require(table >= 0 && table < tables, "a feature reads table {}, but there are {}", table, tables);
    pitch_ = (pools ? pitch_ : 0) + bytes_out(settings_.tables[table].coding, settings_.output);
  }
  if (!cached.empty()) {
    cache_ = std::make_unique<PackedCache>(device, cached, settings_.cache);
  }
  violations_.fill_bytes(0);
}

void TableBatch::write_rows(Index table, Index first_row, std::span<const std::byte> packed) {
  device_.join(Stream::bus);
  PackedTable& changed = tables_.at(table);
  changed.write(first_row, packed);
  if (cache_) {
    cache_->forget(changed, {first_row, first_row + count_of(packed) / changed.view().coding.bytes()});
  }
}

void TableBatch::prune(Index table, std::span<const Index> row_of_key, Remap::Kind kind) {
  require(!row_of_key.empty(), "the remap of table {} is empty", table);
  tables_.at(table).set_remap(Remap::of_pruned(device_, row_of_key, kind), count_of(row_of_key));
}

std::vector<BagLookup> TableBatch::plan(const Call& call, OffsetRepair& repair, Violations* violations,
                                        void* out) {
  const Index features = count_of(settings_.feature_tables);
  const Index bags = call.offset_count - 1;
  require(bags >= 0 && bags % features == 0,
          "{} offsets are not one for each bag of {} features, and one more", call.offset_count, features);
  require(call.weights.data() == nullptr || count_of(call.weights) == call.positions,
          "there are {} weights for {} indices", call.weights.size(), call.positions);
  const bool repairs = settings_.bounds != BoundsMode::none;
  const bool pools = settings_.pooling != Pooling::none;
  const IndexList offsets =
      repairs ? repair.repair(call.offsets, bags, call.positions, violations) : call.offsets;
  std::vector<BagLookup> lookups;
  Index column_byte = 0;
  for (const Index table : settings_.feature_tables) {
    const PackedView& view = tables_[table].view();
    lookups.push_back({.table = view,
                       .indices = call.indices,
                       .offsets = offsets.from(count_of(lookups) * (bags / features)),
                       .bags = bags / features,
                       .weights = pools ? call.weights.data() : nullptr,
                       .pooling = settings_.pooling,
                       .type = settings_.output,
                       .out = out != nullptr ? static_cast<std::byte*>(out) + column_byte : nullptr,
                       .pitch = pitch_,
                       .check = {repairs, violations},
                       .workers = ceil_div(call.positions, features)});
    column_byte += pools ? bytes_out(view.coding, settings_.output) : 0;
  }
  return lookups;
}

void TableBatch::prefetch(const Call& call) {
  if (!cache_) {
    return;
  }
  require(waiting_prefetches_ < kMostWaitingPrefetches,
          "{} prefetches wait for their lookups, which is the limit", waiting_prefetches_);
  device_.branch(Stream::bus,
                 [&] { cache_->prefetch(plan(call, repair_ahead_, nullptr, nullptr), call.positions); });
  ++waiting_prefetches_;
}

void TableBatch::look_up(const Call& call, void* out) {
  const bool counts = settings_.bounds == BoundsMode::fatal || settings_.bounds == BoundsMode::warning;
  const std::vector<BagLookup> lookups = plan(call, repair_, counts ? violations_.data() : nullptr, out);
  if (waiting_prefetches_ > 0) {
    --waiting_prefetches_;
    device_.join(Stream::bus);
  } else if (cache_) {
    cache_->prefetch(lookups, call.positions);
  }
  if (settings_.pooling == Pooling::none) {
    clear_loose_rows(device_, lookups.front().offsets, call.offset_count - 1, call.positions,
                     static_cast<std::byte*>(out), pitch_);
  }
  look_up_bags(device_, lookups, settings_.tuned);
  if (settings_.bounds == BoundsMode::fatal) {
    const Warnings found = warnings();
    require(found.count == 0, "{}", found.first);
  }
}

TableBatch::Warnings TableBatch::warnings() const {
  const Violations found = violations_.to_host().front();
  if (found.first_bag != 0) {
    return {found.count, fmt::format("the offsets of bag {} fall, or do not fit the indices",
                                     found.first_bag + Violations::kBeyond)};
  }
  if (found.first_position != 0) {
    return {found.count, fmt::format("the index at position {} is not a row of its table",
                                     found.first_position + Violations::kBeyond)};
  }
  return {};
}

PackedCache::Counts TableBatch::cache_counts() {
  device_.join(Stream::bus);
  return cache_ ? cache_->counts() : PackedCache::Counts{};
}

}  // namespace shoal
