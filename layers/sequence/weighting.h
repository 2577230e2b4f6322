// How attention turns the dot product of a query and a key into a weight. The attention kernels are written
// over this interface:
//   mask(jagged, sample)                which keys each query of a sequence sees
//   query(token, head), key(token)      what is known of one side alone
//   weight(query, key, dot)             the weight of the key's value
//   slope(query, key, dot, d_weight)    that weight again, and the gradient of the dot product
#pragma once

#include "shoal/framework/atomic.h"
#include "shoal/framework/draws.h"
#include "shoal/layers/sequence/masks.h"

namespace shoal {

struct Slope {
  float weight;
  float d_dot;
};

// The STU's: silu(alpha * dot) / N, under any mask.
struct MaskedSilu {
  struct Query {};
  struct Key {};

  float alpha = 1;
  float inverse_length = 1;  // 1 / N
  MaskRule rule;

  SHOAL_HOST_DEVICE SequenceMask mask(const Jagged& jagged, Index sample) const {
    return {rule, jagged.length(sample), jagged.targets_of(sample)};
  }

  SHOAL_HOST_DEVICE static Query query(Index /*token*/, Index /*head*/) { return {}; }
  SHOAL_HOST_DEVICE static Key key(Index /*token*/) { return {}; }

  SHOAL_HOST_DEVICE float weight(Query /*query*/, Key /*key*/, float dot) const {
    return silu(alpha * dot) * inverse_length;
  }

  SHOAL_HOST_DEVICE Slope slope(Query query, Key key, float dot, float d_weight) const {
    return {weight(query, key, dot), d_weight * silu_slope(alpha * dot) * (alpha * inverse_length)};
  }
};

// The research HSTU's: silu(dot + position bias + time bias) / N.
struct BiasedSilu {
  static constexpr int kTimeBuckets = 129;
  static constexpr float kBucketWidth = 0.301F;  // In natural logarithms of seconds.
  static constexpr int kSumCopies = 64;          // Of the bias gradients, to spread the atomics.

  // A query's time is that of the event that it predicts.
  struct Side {
    std::int64_t time;
    std::int32_t position;
  };
  using Query = Side;
  using Key = Side;

  Jagged jagged;
  const std::int64_t* times;
  const std::int64_t* next_times;
  const float* position_bias;  // [2N - 1]
  const float* time_bias;      // [kTimeBuckets]
  std::int32_t max_length;     // N
  float inverse_length;
  ExactSum* bias_sums;  // kSumCopies times: N sums by position, and then those by time.

  SHOAL_HOST_DEVICE static CausalMask mask(const Jagged& batch, Index sample) {
    return {batch.length(sample)};
  }

  SHOAL_HOST_DEVICE Query query(Index token, Index /*head*/) const {
    return {next_times[token], jagged.position(token)};
  }
  SHOAL_HOST_DEVICE Key key(Index token) const { return {times[token], jagged.position(token)}; }

  // max(|a - b|, 1), right for any two times.
  SHOAL_HOST_DEVICE static float gap(std::int64_t a, std::int64_t b) {
    const auto low = static_cast<std::uint64_t>(smaller(a, b));
    return larger(static_cast<float>(static_cast<std::uint64_t>(larger(a, b)) - low), 1.0F);
  }

  SHOAL_HOST_DEVICE static int bucket_of(float gap) {
    return smaller(static_cast<int>(logf(gap) / kBucketWidth), kTimeBuckets - 1);
  }

  SHOAL_HOST_DEVICE int offset(const Query& query, const Key& key) const {
    return max_length - 1 + key.position - query.position;
  }

  SHOAL_HOST_DEVICE float score(const Query& query, const Key& key, float dot) const {
    return dot + (position_bias[offset(query, key)] + time_bias[bucket_of(gap(query.time, key.time))]);
  }

  SHOAL_HOST_DEVICE float weight_of(float score) const { return silu(score) * inverse_length; }

  SHOAL_HOST_DEVICE Slope slope_of(float score, float d_weight) const {
    return {weight_of(score), d_weight * silu_slope(score) * inverse_length};
  }

  SHOAL_HOST_DEVICE float weight(const Query& query, const Key& key, float dot) const {
    return weight_of(score(query, key, dot));
  }

  SHOAL_HOST_DEVICE Slope slope(const Query& query, const Key& key, float dot, float d_weight) const {
    return slope_of(score(query, key, dot), d_weight);
  }

  SHOAL_HOST_DEVICE Index sums_in_copy() const { return max_length + kTimeBuckets; }
  SHOAL_HOST_DEVICE ExactSum* position_sums(Index worker) const {
    return bias_sums + worker % kSumCopies * sums_in_copy();
  }
  SHOAL_HOST_DEVICE ExactSum* time_sums(Index worker) const { return position_sums(worker) + max_length; }
};

// SASRec: drop(softmax(scale * dot)). Once a row's log-sum is known, that is pointwise too.
struct CausalSoftmax {
  struct Query {
    Dropout::Row keep;
    std::int32_t first_column;  // Of this head in the dropout mask.
    float log_sum;
    float delta;
  };
  struct Key {
    std::int32_t position;
  };

  Jagged jagged;
  float scale;
  Dropout dropout;
  Tensor log_sums;  // fp32 [tokens, heads], written by forward.
  Tensor deltas;    // fp32 [tokens, heads], in backward only: the output times its gradient.

  SHOAL_HOST_DEVICE static CausalMask mask(const Jagged& batch, Index sample) {
    return {batch.length(sample)};
  }

  SHOAL_HOST_DEVICE Query query(Index token, Index head) const {
    return {dropout.row(token), static_cast<std::int32_t>(head * jagged.longest),
            log_sums.row<float>(token)[head], deltas.present() ? deltas.row<float>(token)[head] : 0.0F};
  }

  SHOAL_HOST_DEVICE Key key(Index token) const { return {jagged.position(token)}; }

  SHOAL_HOST_DEVICE float weight(const Query& query, const Key& key, float dot) const {
    return exponential(scale * dot - query.log_sum) * query.keep(query.first_column + key.position);
  }

  SHOAL_HOST_DEVICE Slope slope(const Query& query, const Key& key, float dot, float d_weight) const {
    const float probability = exponential(scale * dot - query.log_sum);
    const float keep = query.keep(query.first_column + key.position);
    return {probability * keep, scale * probability * (keep * d_weight - query.delta)};
  }
};

}  // namespace shoal
