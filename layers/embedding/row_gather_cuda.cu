// A warp takes a tile of rows. Each of its first lanes finds where one row comes from; then all lanes share
// the tile's pieces evenly, whatever the width, and each has several loads in flight.
#include "shoal/framework/launch_parts.h"
#include "shoal/layers/embedding/row_gather.h"
#include "shoal/layers/embedding/row_piece_cuda.h"

namespace shoal::detail {
namespace {

template <int kCount, class T, bool kPooled>
struct GatherTile {
  static constexpr int kInFlight = kPooled ? 4 : 8;

  RowGather job;
  int pieces;  // Of a row.
  int tile_rows;
  unsigned reciprocal;  // Divides an item's number by `pieces`; 0 for a tile of one row.

  static GatherTile of(const RowGather& job) {
    const int pieces = job.to.width / kCount;
    const int tile_rows = std::clamp(32 * kInFlight / pieces, 1, 32);
    return {job, pieces, tile_rows, tile_rows == 1 ? 0U : (1U << 20U) / pieces + 1};
  }

  __device__ int row_of(int item) const { return static_cast<int>(item * reciprocal >> 20U); }
  __device__ int piece_of(int item) const { return item - row_of(item) * pieces; }

  // The lane's items are `first`, and every 32nd after it.
  __device__ void add_rows(Piece<kCount> (&sums)[kInFlight], int first, int items, std::int32_t source,
                           float weight) const {
    Packet<T, kCount> loaded[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int item = first + 32 * i;
      const std::int32_t row = __shfl_sync(~0U, source, row_of(item));
      loaded[i] = {};
      if (item < items && row != kNone) {
        loaded[i] = Piece<kCount>::template fetch<T>(job.from.at(row), piece_of(item));
      }
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if constexpr (kPooled) {
        sums[i].add(loaded[i], __shfl_sync(~0U, weight, row_of(first + 32 * i)));
      } else {
        sums[i] = Piece<kCount>::of(loaded[i]);
      }
    }
  }

  // Round n adds the n-th id of every bag, while the lanes find the next.
  __device__ void add_bags(Piece<kCount> (&sums)[kInFlight], int first, int items, int begin, int end) const {
    const float scale = job.mean ? 1 / static_cast<float>(max(end - begin, 1)) : 1;
    const int rounds = __reduce_max_sync(~0U, end - begin);
    std::int32_t source = begin < end ? job.row_of(begin) : kNone;
    for (int p = begin; p < begin + rounds; ++p) {
      const std::int32_t next = p + 1 < end ? job.row_of(p + 1) : kNone;
      const float weight = job.weights != nullptr && p < end ? scale * job.weights[p] : scale;
      add_rows(sums, first, items, source, weight);
      source = next;
    }
  }

  __device__ void operator()(Index tile, Lanes lanes) const {
    const Index top = tile * tile_rows;
    const auto rows = static_cast<int>(smaller<Index>(tile_rows, job.count - top));
    const int items = rows * pieces;
    const bool leads = lanes.lane < rows;
    const int begin = kPooled && leads ? job.offsets[top + lanes.lane] : 0;
    const int end = kPooled && leads ? job.offsets[top + lanes.lane + 1] : 0;
    const std::int32_t named = !kPooled && leads ? job.row_of(top + lanes.lane) : kNone;
    const bool is_due = leads && (kPooled || !job.is_written(top + lanes.lane));
    const unsigned due_rows = __ballot_sync(~0U, is_due);
    const std::int32_t source = is_due ? named : kNone;
    for (int done = 0; due_rows != 0 && done < items; done += 32 * kInFlight) {
      const int first = done + lanes.lane;
      Piece<kCount> sums[kInFlight];
      if constexpr (kPooled) {
        add_bags(sums, first, items, begin, end);
      } else {
        add_rows(sums, first, items, source, 1);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int item = first + 32 * i;
        if (item < items && (due_rows >> row_of(item) & 1U) != 0) {
          sums[i].stream_to(job.to, top + row_of(item), piece_of(item));
        }
      }
    }
  }
};

template <int kCount, class T, bool kPooled>
void launch(Device& device, std::span<const RowGather> gathers) {
  using Tile = GatherTile<kCount, T, kPooled>;
  Parts<Tile> parts;
  for (const RowGather& job : gathers) {
    const int count = job.from.divides_by(4) && job.to.divides_by(4) ? 4 : 1;
    if (count == kCount && job.from.bf16 == (sizeof(T) == 2) && (job.offsets != nullptr) == kPooled) {
      const Tile tile = Tile::of(job);
      parts.add(ceil_div(job.count, tile.tile_rows), tile);
    }
  }
  launch_parts<32>(device, parts);
}

}  // namespace

void gather_rows_cuda(Device& device, std::span<const RowGather> gathers) {
  for_each_build([&](auto count, auto element) {
    launch<decltype(count)::value, decltype(element), false>(device, gathers);
    launch<decltype(count)::value, decltype(element), true>(device, gathers);
  });
}

}  // namespace shoal::detail
