// A thread takes one head of one sequence, and goes through it in blocks of queries: small matrix products
// with the keys that they see, and a vector loop over each row of scores between them.
#include <algorithm>

#include "shoal/framework/narrow_gemm.h"
#include "shoal/framework/pack.h"
#include "shoal/framework/parallel.h"
#include "shoal/layers/sequence/attention.h"
#include "shoal/layers/sequence/time_buckets.h"

namespace shoal::detail {
namespace {

constexpr Index kBlock = 24;

// One head of one sequence, and the memory of the thread that works on it.
struct Task {
  Index number, head, begin, length;
  Tensor dots, d_weights;  // [kBlock, longest]
  Tensor upright;          // [key width + value width, longest]
  float* spare;            // For the weighting.

  Tensor rows(const Heads& heads, Index first, Index count) const {
    return heads[head].slice(begin + first, count);
  }

  // The transpose of the whole sequence, kept from row `first` of `upright`.
  Tensor transpose(const Heads& heads, Index first) const {
    const Tensor result = upright.slice(first, heads.width);
    transpose_into(rows(heads, 0, length), result);
    return result;
  }
};

Index spare_floats(Index longest) {
  return 6 * padded(longest) + 4 * padded(BiasedSilu::kTimeBuckets);
}

// Rows are computed in whole vectors, and what the mask hides is cleared afterwards. `keys` holds all that
// query i sees.
template <class Weighting>
class RowKernel;

template <>
class RowKernel<MaskedSilu> {
 public:
  RowKernel(const MaskedSilu& weighting, const Task& /*task*/) : weighting_(weighting) {}

  void weigh(Index /*i*/, TokenSpan keys, float* row) const {
#pragma omp simd
    for (Index j = keys.begin; j < padded(keys.end); ++j) {
      row[j] = weighting_.weight({}, {}, row[j]);
    }
  }

  void slopes(Index /*i*/, TokenSpan keys, float* row, float* d_row) const {
#pragma omp simd
    for (Index j = keys.begin; j < padded(keys.end); ++j) {
      const Slope slope = weighting_.slope({}, {}, row[j], d_row[j]);
      row[j] = slope.weight;
      d_row[j] = slope.d_dot;
    }
  }

  void finish_backward() const {}

 private:
  const MaskedSilu weighting_;
};

template <>
class RowKernel<BiasedSilu> {
 public:
  RowKernel(const BiasedSilu& weighting, const Task& task)
      : weighting_(weighting),
        task_(task),
        scores_(task.spare),
        buckets_(reinterpret_cast<std::int32_t*>(task.spare + task.dots.stride)),
        d_position_(task.spare + 2 * task.dots.stride),
        times_(reinterpret_cast<double*>(task.spare + 3 * task.dots.stride)),
        shared_bucket_(reinterpret_cast<std::int32_t*>(task.spare + 5 * task.dots.stride)),
        d_time_(task.spare + 6 * task.dots.stride) {
    std::fill_n(d_position_, task.length, 0.0F);
    std::fill_n(d_time_, kHistograms * kHistogramSize, 0.0F);
    const std::int64_t* times = weighting.times + task.begin;
    std::fill_n(times_, padded(task.length), 0.0);
    for (Index j = 0; j < task.length; ++j) {
      times_[j] = static_cast<double>(times[j]);
      times_suit_doubles_ = times_suit_doubles_ && suits_double(times[j]);
      in_order_ = in_order_ && times[j] <= weighting.next_times[task.begin + j] &&
                  (j == 0 || times[j - 1] <= times[j]);
    }
  }

  void weigh(Index i, TokenSpan /*keys*/, float* row) {
    find_scores(i, row);
#pragma omp simd
    for (Index j = 0; j < padded(i + 1); ++j) {
      row[j] = weighting_.weight_of(scores_[j]);
    }
  }

  void slopes(Index i, TokenSpan /*keys*/, float* row, float* d_row) {
    find_scores(i, row);
#pragma omp simd
    for (Index j = 0; j < padded(i + 1); ++j) {
      const Slope slope = weighting_.slope_of(scores_[j], d_row[j]);
      row[j] = slope.weight;
      d_row[j] = slope.d_dot;
    }
    float* d_position = d_position_ + task_.length - 1 - i;
    for (Index j = 0; j <= i; ++j) {
      d_position[j] += d_row[j];
    }
    for (Index j = 0; j <= i; j += 8) {
      if (shared_bucket_[j / 8] != kMixed) {
        d_time_[j / 8 % kHistograms * kHistogramSize + shared_bucket_[j / 8]] += sum8(load8(d_row + j));
        continue;
      }
      for (Index k = j; k < std::min(j + 8, i + 1); ++k) {
        d_time_[k % kHistograms * kHistogramSize + buckets_[k]] += d_row[k];
      }
    }
  }

  void finish_backward() const {
    ExactSum* by_position = weighting_.position_sums(task_.number) + weighting_.max_length - task_.length;
    for (Index offset = 0; offset < task_.length; ++offset) {
      by_position[offset].add(d_position_[offset]);
    }
    for (Index bucket = 0; bucket < BiasedSilu::kTimeBuckets; ++bucket) {
      float total = 0;
      for (Index histogram = 0; histogram < kHistograms; ++histogram) {
        total += d_time_[histogram * kHistogramSize + bucket];
      }
      weighting_.time_sums(task_.number)[bucket].add(total);
    }
  }

 private:
  static constexpr std::int32_t kMixed = -1;
  // Additions to one bucket would wait for each other in a single histogram.
  static constexpr Index kHistograms = 4;
  static constexpr Index kHistogramSize = padded(BiasedSilu::kTimeBuckets);

  // Doubles convert in vectors, unlike 64-bit integers, but subtract exactly only below 2^52.
  static bool suits_double(std::int64_t time) { return std::abs(static_cast<double>(time)) < 0x1p52; }

  void find_gaps(Index i) {
    const std::int64_t now = weighting_.next_times[task_.begin + i];
    if (!times_suit_doubles_ || !suits_double(now)) {
      for (Index j = 0; j < padded(i + 1); ++j) {
        scores_[j] = BiasedSilu::gap(now, weighting_.times[task_.begin + std::min(j, i)]);
      }
      return;
    }
#pragma omp simd
    for (Index j = 0; j < padded(i + 1); ++j) {
      scores_[j] = larger(static_cast<float>(std::abs(static_cast<double>(now) - times_[j])), 1.0F);
    }
  }

  void find_scores(Index i, const float* dots) {
    find_gaps(i);
    const float* position_bias = weighting_.position_bias + weighting_.max_length - 1 - i;
    // Eight neighbours mostly share a bucket.
    const float* time_bias = weighting_.time_bias;
    for (Index j = 0; j <= i; j += 8) {
      const Float8 gaps = load8(scores_ + j);
      const int bucket = bucket_of_(gaps[0]);
      Float8 bias = Pack(time_bias[bucket]).values;
      shared_bucket_[j / 8] = bucket;
      if (j + 7 > i || !in_order_ || bucket != bucket_of_(gaps[7])) {
        shared_bucket_[j / 8] = kMixed;
        for (int k = 0; k < 8; ++k) {
          buckets_[j + k] = bucket_of_(gaps[k]);
          bias[k] = time_bias[buckets_[j + k]];
        }
      }
      store8(scores_ + j, load8(dots + j) + (load8(position_bias + j) + bias));
    }
  }

  const BiasedSilu weighting_;
  const Task task_;
  const TimeBuckets& bucket_of_ = TimeBuckets::get();
  float* scores_;
  std::int32_t* buckets_;
  float* d_position_;
  double* times_;
  std::int32_t* shared_bucket_;  // Of each eight keys, or kMixed.
  float* d_time_;
  bool times_suit_doubles_ = true;
  bool in_order_ = true;  // Whether the gaps of every row only shrink.
};

template <>
class RowKernel<CausalSoftmax> {
 public:
  RowKernel(const CausalSoftmax& softmax, const Task& task) : softmax_(softmax), task_(task) {}

  void weigh(Index i, TokenSpan /*keys*/, float* row) const {
    float top = row[0];
#pragma omp simd reduction(max : top)
    for (Index j = 0; j <= i; ++j) {
      top = larger(top, row[j]);
    }
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index j = 0; j <= i; ++j) {
      sum += exponential(softmax_.scale * (row[j] - top));
    }
    softmax_.log_sums.set(task_.begin + i, task_.head, softmax_.scale * top + logf(sum));
    const CausalSoftmax::Query query = softmax_.query(task_.begin + i, task_.head);
#pragma omp simd
    for (std::int32_t j = 0; j <= static_cast<std::int32_t>(i); ++j) {
      row[j] = softmax_.weight(query, {j}, row[j]);
    }
  }

  void slopes(Index i, TokenSpan /*keys*/, float* row, float* d_row) const {
    const CausalSoftmax::Query query = softmax_.query(task_.begin + i, task_.head);
#pragma omp simd
    for (std::int32_t j = 0; j <= static_cast<std::int32_t>(i); ++j) {
      const Slope slope = softmax_.slope(query, {j}, row[j], d_row[j]);
      row[j] = slope.weight;
      d_row[j] = slope.d_dot;
    }
  }

  void finish_backward() const {}

 private:
  const CausalSoftmax softmax_;
  const Task task_;
};

// Those that a block of queries sees, from the start of a vector.
template <class Mask>
TokenSpan keys_of_block(const Mask& mask, Index first, Index queries) {
  TokenSpan keys;
  for (Index i = first; i < first + queries; ++i) {
    keys = keys.with(mask.keys_of(static_cast<std::int32_t>(i)).hull());
  }
  return {keys.begin / Pack::kSize * Pack::kSize, keys.end};
}

template <class Mask>
void clear_unseen(const Mask& mask, Index i, TokenSpan keys, float* row) {
  const TokenSpan seen = mask.keys_of(static_cast<std::int32_t>(i)).spans[0];
  const float self = row[i];
  std::fill(row + keys.begin, row + std::clamp(seen.begin, keys.begin, keys.end), 0.0F);
  std::fill(row + std::clamp(seen.end, keys.begin, keys.end), row + keys.end, 0.0F);
  row[i] = self;
}

void clear(const Tensor& x) {
  for (Index r = 0; r < x.rows; ++r) {
    std::fill_n(x.row<float>(r), x.cols, 0.0F);
  }
}

void clear_padding(const AttentionInputs& in, const Heads& result) {
  const Index live = in.jagged.offsets[in.jagged.samples];
  for (Index head = 0; head < in.heads; ++head) {
    clear(result[head].slice(live, in.jagged.tokens - live));
  }
}

template <class Body>
void for_each_task(Device& device, const AttentionInputs& in, const Body& body) {
  const Index stride = padded(in.jagged.longest);
  const Index rows = 2 * kBlock + in.k.width + in.v.width;
  const Index floats = round_up(rows * stride + spare_floats(in.jagged.longest), 16);
  auto* memory = static_cast<float*>(device.workspace(device.threads() * floats * Index{sizeof(float)}));
  // Whole vectors read a little beyond what was written, which must not be slow subnormal garbage.
  device.fill(memory, 0, device.threads() * floats * Index{sizeof(float)});
  parallel_ranges(device, in.jagged.samples * in.heads, 1, [=](Index number, Index /*end*/) {
    const std::int32_t* offsets = in.jagged.offsets + number / in.heads;
    float* mine = memory + thread_number() * floats;
    const Tensor all{mine, rows, stride, stride};
    body(Task{number, number % in.heads, offsets[0], offsets[1] - offsets[0], all.slice(0, kBlock),
              all.slice(kBlock, kBlock), all.slice(2 * kBlock, rows - 2 * kBlock), all.row<float>(rows)});
  });
}

}  // namespace

template <class Weighting>
void attend_cpu(Device& device, const AttentionInputs& inputs, const Weighting& weighting, const Heads& out) {
  clear_padding(inputs, out);
  for_each_task(device, inputs, [&](const Task& task) {
    RowKernel<Weighting> kernel(weighting, task);
    const auto mask = weighting.mask(inputs.jagged, task.number / inputs.heads);
    const Tensor k = task.transpose(inputs.k, 0);
    for (Index first = 0; first < task.length; first += kBlock) {
      const Index queries = std::min(kBlock, task.length - first);
      const TokenSpan keys = keys_of_block(mask, first, queries);
      const Tensor weights = task.dots.block(0, keys.begin, queries, keys.size());
      serial_gemm(task.rows(inputs.q, first, queries), k.columns(keys.begin, keys.size()), {weights});
      for (Index r = 0; r < queries; ++r) {
        kernel.weigh(first + r, keys, task.dots.row<float>(r));
        clear_unseen(mask, first + r, keys, task.dots.row<float>(r));
      }
      serial_gemm(weights, task.rows(inputs.v, keys.begin, keys.size()), {task.rows(out, first, queries)});
    }
  });
}

template <class Weighting>
void attend_backward_cpu(Device& device, const AttentionInputs& inputs, const Weighting& weighting,
                         const AttentionGradients& gradients) {
  for (const Heads& result : {gradients.dq, gradients.dk, gradients.dv}) {
    clear_padding(inputs, result);
  }
  for_each_task(device, inputs, [&](const Task& task) {
    RowKernel<Weighting> kernel(weighting, task);
    const Tensor k = task.transpose(inputs.k, 0);
    const auto mask = weighting.mask(inputs.jagged, task.number / inputs.heads);
    const Tensor v = task.transpose(inputs.v, k.rows);
    clear(task.rows(gradients.dk, 0, task.length));
    clear(task.rows(gradients.dv, 0, task.length));
    for (Index first = 0; first < task.length; first += kBlock) {
      const Index queries = std::min(kBlock, task.length - first);
      const TokenSpan keys = keys_of_block(mask, first, queries);
      const Tensor q = task.rows(inputs.q, first, queries);
      const Tensor d_out = task.rows(gradients.d_out, first, queries);
      const Tensor weights = task.dots.block(0, keys.begin, queries, keys.size());
      const Tensor d_dots = task.d_weights.block(0, keys.begin, queries, keys.size());
      serial_gemm(q, k.columns(keys.begin, keys.size()), {weights});
      serial_gemm(d_out, v.columns(keys.begin, keys.size()), {d_dots});
      for (Index r = 0; r < queries; ++r) {
        kernel.slopes(first + r, keys, task.dots.row<float>(r), task.d_weights.row<float>(r));
        clear_unseen(mask, first + r, keys, task.dots.row<float>(r));
        clear_unseen(mask, first + r, keys, task.d_weights.row<float>(r));
      }
      serial_gemm(d_dots, task.rows(inputs.k, keys.begin, keys.size()),
                  {task.rows(gradients.dq, first, queries)});
      serial_gemm(transposed(d_dots), q, {task.rows(gradients.dk, keys.begin, keys.size()), true});
      serial_gemm(transposed(weights), d_out, {task.rows(gradients.dv, keys.begin, keys.size()), true});
    }
    kernel.finish_backward();
  });
}

template void attend_cpu(Device&, const AttentionInputs&, const MaskedSilu&, const Heads&);
template void attend_backward_cpu(Device&, const AttentionInputs&, const MaskedSilu&,
                                  const AttentionGradients&);
template void attend_cpu(Device&, const AttentionInputs&, const BiasedSilu&, const Heads&);
template void attend_cpu(Device&, const AttentionInputs&, const CausalSoftmax&, const Heads&);
template void attend_backward_cpu(Device&, const AttentionInputs&, const BiasedSilu&,
                                  const AttentionGradients&);
template void attend_backward_cpu(Device&, const AttentionInputs&, const CausalSoftmax&,
                                  const AttentionGradients&);

}  // namespace shoal::detail
