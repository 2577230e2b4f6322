#include "shoal/io/stream/row_stage.h"

#include <algorithm>

#include "shoal/framework/batch_share.h"
#include "shoal/io/sample_order.h"

namespace shoal {

void RowStage::begin(Index epoch, Extent places, Index first_place, std::vector<Slice> slices, Index turn) {
  epoch_ = epoch;
  places_ = places;
  first_place_ = first_place;
  slices_ = std::move(slices);
  decoded_.resize(slices_.size());
  records_.resize(places.size());
  slices_left_ = count_of(slices_);
  for (std::size_t i = 0; i < slices_.size(); ++i) {
    const auto work = [this, i] {
      decode(slices_[i], decoded_[i]);
      if (--slices_left_ == 0) {
        arrange();
      }
    };
    tasks_.add(work, turn, slices_[i].reader.get());
  }
  if (slices_.empty()) {
    tasks_.add([this] { arrange(); }, turn);
  }
}

void RowStage::decode(Slice& slice, RecordBuffer& buffer) {
  const std::shared_ptr<RangeReader> reader = std::move(slice.reader);
  buffer.clear();
  std::vector<Index> starts;
  starts.reserve(slice.rows.size());
  reader->read(slice.rows, [&](RowBlock& block, Extent wanted) {
    plan_.finisher->finish(block);
    append_records(block, wanted, buffer, starts);
    readers_.pool().give_way();
  });
  std::ranges::transform(starts, records_.begin() + slice.offset,
                         [&](Index start) { return buffer.data() + start; });
}

// What stands there is left from the stage's last use.
void RowStage::clear_others_places() {
  auto from = records_.begin();
  for (const Slice& slice : slices_) {
    std::fill(from, records_.begin() + slice.offset, nullptr);
    from = records_.begin() + slice.offset + slice.rows.size();
  }
  std::fill(from, records_.end(), nullptr);
}

void RowStage::arrange() {
  clear_others_places();
  if (plan_.shuffle) {
    const Index window = plan_.shuffle->window;
    const RandomKey key = plan_.shuffle->seed.with("row order").with(epoch_);
    for (Index first = 0; first < places_.size(); first += window) {
      shuffle_in_place(std::span(records_).subspan(first, std::min(window, places_.size() - first)),
                       key.with((places_.begin + first) / window));
    }
  }
  if (readers_.ranks().size() > 1) {
    address_mail();
  }
}

void RowStage::address_mail() {
  constexpr Index kPrefetchDistance = 16;
  const int ranks = readers_.ranks().size();
  outgoing_.resize(ranks);
  std::ranges::for_each(outgoing_, &RecordBuffer::clear);
  std::vector<std::uint32_t> held;
  for (Index offset = std::max<Index>(first_place_ - places_.begin, 0); offset < places_.size(); ++offset) {
    if (records_[offset] != nullptr) {
      held.push_back(static_cast<std::uint32_t>(offset));
    }
  }
  const Replicas replicas = plan_.replicas_on(readers_.ranks());
  const std::vector<std::vector<int>> holders = replicas.holders();
  Extent batch;
  BatchShare share(1);
  for (Index i = 0; i < count_of(held); ++i) {
    __builtin_prefetch(records_[held[std::min(i + kPrefetchDistance, count_of(held) - 1)]]);
    const Index place = places_.begin + held[i];
    if (place >= batch.end) {
      batch.begin = place - (place - first_place_) % plan_.batch_size;
      batch.end = std::min(batch.begin + plan_.batch_size, plan_.rows.size());
      share = BatchShare(batch.size(), replicas.shares, 0, plan_.micro_batches);
    }
    const Record record = records_[held[i]];
    const Index size = size_of_record(record);
    for (const int rank : holders[share.seat_of(place - batch.begin).rank]) {
      std::byte* letter = outgoing_[rank].extend(Index{sizeof(held[i])} + size);
      std::memcpy(letter, &held[i], sizeof(held[i]));
      std::memcpy(letter + sizeof(held[i]), record, size);
    }
  }
}

void RowStage::deliver() {
  if (readers_.ranks().size() == 1) {
    tasks_.wait();
    return;
  }
  collectively(readers_.ranks(), [this] { tasks_.wait(); });
  exchange_mail();
}

void RowStage::exchange_mail() {
  Communicator& ranks = readers_.ranks();
  std::vector<Index> sizes_out(ranks.size());
  std::vector<Index> sizes_in(ranks.size());
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (int peer = 0; peer < ranks.size(); ++peer) {
    sizes_out[peer] = outgoing_[peer].size();
    sends.push_back({peer, &sizes_out[peer], sizeof(Index)});
    receives.push_back({peer, &sizes_in[peer], sizeof(Index)});
  }
  ranks.exchange(sends, receives);

  incoming_.resize(ranks.size());
  for (int peer = 0; peer < ranks.size(); ++peer) {
    incoming_[peer].clear();
    sends[peer] = {peer, outgoing_[peer].data(), sizes_out[peer]};
    receives[peer] = {peer, incoming_[peer].extend(sizes_in[peer]), sizes_in[peer]};
  }
  ranks.exchange(sends, receives);

  for (const RecordBuffer& mail : incoming_) {
    for (Record letter = mail.data(); letter != mail.data() + mail.size();) {
      std::uint32_t offset = 0;
      std::memcpy(&offset, letter, sizeof(offset));
      records_[offset] = letter + sizeof(offset);
      letter = records_[offset] + size_of_record(records_[offset]);
    }
  }
}

std::span<const Record> RowStage::records(Extent places) const {
  return std::span(records_).subspan(places.begin - places_.begin, places.size());
}

}  // namespace shoal
