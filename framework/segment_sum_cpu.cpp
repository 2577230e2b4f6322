#include <algorithm>
#include <array>

#include "shoal/framework/parallel.h"
#include "shoal/framework/segments.h"
#include "shoal/framework/simd.h"
#include "shoal/framework/workspace_tensor.h"

namespace shoal::detail {
namespace {

// Aligned chunks of the order that lie within one key are summed first, by any thread.
constexpr Index kChunk = 2048;
constexpr Index kPanel = 8 * kMostRowVectors;  // Columns that are summed in registers together.
constexpr Index kLookAhead = 12;

struct Summation {
  Segments::View segments;
  Terms terms;
  Tensor chunk_sums;
  bool padded_rows;  // Whether a vector may reach into the gap after a row.

  const float* source(std::uint32_t position) const {
    return terms.rows.row<float>(position / static_cast<std::uint32_t>(terms.positions_per_row));
  }

  float weight(std::uint32_t position) const {
    return terms.weights != nullptr ? terms.weights[position] : 1.0F;
  }

  template <Index kVectors>
  void add_vectors(Index begin, Index end, Index left, float* total) const {
    std::array<Float8, kVectors> sums{};
    for (Index i = begin; i < end; ++i) {
      const std::int32_t ahead = segments.order[std::min(i + kLookAhead, segments.positions - 1)];
      const float* coming = source(ahead) + left;
      for (Index v = 0; v < kVectors; v += 2) {
        __builtin_prefetch(coming + 8 * v);
      }
      if (terms.weights != nullptr) {
        __builtin_prefetch(terms.weights + ahead);
      }
      const float* row = source(segments.order[i]) + left;
      const float scale = weight(segments.order[i]);
      for (Index v = 0; v < kVectors; ++v) {
        sums[v] += scale * load8(row + 8 * v);
      }
    }
    for (Index v = 0; v < kVectors; ++v) {
      store8(total + 8 * v, load8(total + 8 * v) + sums[v]);
    }
  }

  // total[0 .. width) += the terms of order[begin .. end), from column `left`.
  void add_terms(Index begin, Index end, Index left, Index width, float* total) const {
    const Index vectors = padded_rows ? ceil_div(width, 8) : width / 8;
    if (vectors > 0 && begin < end) {
      with_vector_count(vectors, [&](auto count) { add_vectors<count()>(begin, end, left, total); });
    }
    for (Index i = begin; 8 * vectors < width && i < end; ++i) {
      for (Index c = 8 * vectors; c < width; ++c) {
        total[c] += weight(segments.order[i]) * source(segments.order[i])[left + c];
      }
    }
  }

  void sum_range(Index begin, Index end, bool use_chunks, const GradTensor& out, Index out_row) const {
    const Index first_chunk = ceil_div(begin, kChunk);
    const Index end_chunk = end / kChunk;
    for (Index left = 0; left < terms.rows.cols; left += kPanel) {
      const Index width = std::min(kPanel, terms.rows.cols - left);
      std::array<float, kPanel> total{};
      if (use_chunks && first_chunk < end_chunk) {
        add_terms(begin, first_chunk * kChunk, left, width, total.data());
        for (Index chunk = first_chunk; chunk < end_chunk; ++chunk) {
          for (Index c = 0; c < width; ++c) {
            total[c] += chunk_sums(chunk, left + c);
          }
        }
        add_terms(end_chunk * kChunk, end, left, width, total.data());
      } else {
        add_terms(begin, end, left, width, total.data());
      }
      for (Index c = 0; c < width; ++c) {
        out.put(out_row, left + c, total[c]);
      }
    }
  }
};

}  // namespace

void segment_sum_cpu(Device& device, const Segments::View& segments, const Terms& terms,
                     const GradTensor& out) {
  const Tensor chunk_sums = workspace_tensor(device, segments.positions / kChunk, terms.rows.cols);
  const bool padded_rows = terms.rows.stride == padded(terms.rows.cols) && terms.rows.aligned();
  const Summation summation{segments, terms, chunk_sums, padded_rows};

  parallel_ranges(device, chunk_sums.rows, 1, [summation](Index chunk, Index /*end*/) {
    const std::int32_t* keys = summation.segments.sorted_keys + chunk * kChunk;
    if (keys[0] != kNone && keys[0] == keys[kChunk - 1]) {
      summation.sum_range(chunk * kChunk, (chunk + 1) * kChunk, false, {summation.chunk_sums}, chunk);
    }
  });
  parallel_ranges(device, segments.key_bound, 64, [summation, out](Index begin, Index end) {
    for (Index key = begin; key < end; ++key) {
      const Segments::Range range = summation.segments.ranges[key];
      if (range.begin < range.end || !out.accumulate) {
        summation.sum_range(range.begin, range.end, true, out, key);
      }
    }
  });
}

}  // namespace shoal::detail
