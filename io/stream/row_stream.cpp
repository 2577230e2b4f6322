#include "shoal/io/stream/row_stream.h"

#include <algorithm>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

using Position = BatchCursor::Position;

constexpr Index kFewestStageRows = Index{1} << 17;
constexpr Index kMostSliceRows = 16384;

Index window_of(const RowPlan& plan) {
  return plan.shuffle ? plan.shuffle->window : 1;
}

bool comes_before(const Position& one, const Position& other) {
  return std::pair(one.epoch, one.sample) < std::pair(other.epoch, other.sample);
}

// The end of the window in which the last batch ends.
Position end_of(const RowPlan& plan, const Position& start, Index batches) {
  const Index rows = plan.rows.size();
  const Index later = batches - ceil_div(rows - start.sample, plan.batch_size);
  Position end = start;
  if (later > 0) {
    const Index in_an_epoch = ceil_div(rows, plan.batch_size);
    end = {start.epoch + ceil_div(later, in_an_epoch), 0};
    batches = (later - 1) % in_an_epoch + 1;
  }
  end.sample = std::min(round_up(end.sample + batches * plan.batch_size, window_of(plan)), rows);
  return end;
}

}  // namespace

void RowStream::Claim::copy_to(RowBlock& block) const {
  if (runs.size() == 1) {
    unpack_records(runs.front(), block);
    return;
  }
  std::vector<Record> records;
  for (const std::span<const Record> run : runs) {
    records.insert(records.end(), run.begin(), run.end());
  }
  unpack_records(records, block);
}

RowStream::RowStream(Readers& readers, const RowPlan& plan, Position start, Index batches)
    : readers_(readers),
      plan_(plan),
      replicas_(plan.replicas_on(readers.ranks())),
      start_(start),
      cursor_(plan.rows.size(), plan.batch_size),
      batches_left_(batches),
      stage_rows_(stage_rows(window_of(plan))),
      order_(plan.files->stretches(plan.rows), plan.shuffle, readers.ranks().size()) {
  require(start.epoch >= 0 && start.sample >= 0 && start.sample < plan.rows.size(),
          "the run stands at row {} of {}", start.sample, plan.rows.size());
  end_ = end_of(plan, start, batches);
  cursor_.seek(start);
  next_stage_ = {start.epoch, start.sample - start.sample % window_of(plan)};
  order_.begin_epoch(start.epoch);
  for (Index place = 0; place < next_stage_.sample;) {
    place += order_.next(next_stage_.sample - place).rows.size();
  }
}

Index RowStream::stage_rows(Index shuffle_window) {
  return round_up(kFewestStageRows, shuffle_window);
}

// Later stages go first, or their threads would read again what the earlier ones drop.
RowStream::~RowStream() {
  while (!ahead_.empty()) {
    ahead_.pop_back();
  }
}

std::vector<RowStage::Slice> RowStream::take_slices(Index rows) {
  std::vector<RowStage::Slice> mine;
  for (Index offset = 0; offset < rows;) {
    const BlockOrder::Slice slice = order_.next(std::min(rows - offset, kMostSliceRows));
    if (slice.rank == readers_.ranks().rank()) {
      std::shared_ptr<RangeReader>& reader = open_blocks_[slice.block.begin];
      if (!reader) {
        reader = std::make_shared<RangeReader>(*plan_.files);
      }
      mine.push_back({slice.rows, offset, reader});
      if (slice.rows.end == slice.block.end) {
        open_blocks_.erase(slice.block.begin);
      }
    }
    offset += slice.rows.size();
  }
  return mine;
}

void RowStream::begin_stage() {
  const auto [epoch, first] = next_stage_;
  const Extent places{first,
                      std::min(first + stage_rows_, epoch == end_.epoch ? end_.sample : plan_.rows.size())};
  if (spare_.empty()) {
    spare_.push_back(std::make_unique<RowStage>(readers_, plan_));
  }
  ahead_.push_back(std::move(spare_.back()));
  spare_.pop_back();
  ahead_.back()->begin(epoch, places, epoch == start_.epoch ? start_.sample : 0, take_slices(places.size()),
                       ++stages_begun_);
  next_stage_.sample = places.end;
  if (places.end == plan_.rows.size()) {
    next_stage_ = {epoch + 1, 0};
    order_.begin_epoch(epoch + 1);
  }
}

// With a second stage, many threads have work while the last slices of the first are finished.
void RowStream::read_ahead() {
  const std::size_t stages = readers_.pool().threads() > 2 ? 2 : 1;
  while (ahead_.size() < stages && comes_before(next_stage_, end_)) {
    begin_stage();
  }
}

RowStream::Claim RowStream::claim() {
  ensure(batches_left_-- > 0, "a stream of rows has no batch left");
  const Index epoch = cursor_.position().epoch;
  const Extent places = cursor_.advance();
  while (delivered_.empty() ||
         comes_before({delivered_.back()->epoch(), delivered_.back()->places().end}, {epoch, places.end})) {
    read_ahead();
    ahead_.front()->deliver();
    delivered_.push_back(std::move(ahead_.front()));
    ahead_.pop_front();
    read_ahead();
  }
  const int mine = replicas_.share_of_rank[readers_.ranks().rank()];
  Claim claim{
      BatchShare(places.size(), replicas_.shares, mine, plan_.micro_batches), {}, {epoch, places.end}};
  for (const BatchShare::Part& part : claim.share.parts()) {
    for (const std::unique_ptr<RowStage>& stage : delivered_) {
      const Extent shared{std::max(places.begin + part.mine.begin, stage->places().begin),
                          std::min(places.begin + part.mine.end, stage->places().end)};
      if (stage->epoch() == epoch && shared.size() > 0) {
        claim.runs.push_back(stage->records(shared));
      }
    }
  }
  return claim;
}

void RowStream::release(const Claim& claim) {
  while (!delivered_.empty() &&
         !comes_before(claim.after, {delivered_.front()->epoch(), delivered_.front()->places().end})) {
    spare_.push_back(std::move(delivered_.front()));
    delivered_.pop_front();
  }
}

}  // namespace shoal
