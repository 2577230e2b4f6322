#include "shoal/framework/launch.h"
#include "shoal/layers/sequence/split_norm_rows.h"

namespace shoal {
namespace {

constexpr Index kOffered = 2;
constexpr Index kShared = 4;

struct OfferMoments {
  Tensor x, mine;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const Spread spread = Spread::of(x, r, lanes);
    if (lanes.leader()) {
      mine.set(r, 0, spread.mean);
      mine.set(r, 1, spread.variance);
    }
  }
};

// Over the ranks.
SHOAL_HOST_DEVICE float mean_offer(const Tensor& offers, Index r, Index which) {
  float sum = 0;
  for (Index c = which; c < offers.cols; c += kOffered) {
    sum += offers(r, c);
  }
  return sum * kOffered / static_cast<float>(offers.cols);
}

// The variance is that within the shares, plus that between them.
struct JoinMoments {
  Tensor offers, whole;
  float epsilon;

  SHOAL_HOST_DEVICE void operator()(Index r) const {
    const float mean = mean_offer(offers, r, 0);
    float between = 0;
    for (Index c = 0; c < offers.cols; c += kOffered) {
      between += (offers(r, c) - mean) * (offers(r, c) - mean);
    }
    const float variance = mean_offer(offers, r, 1) + between * kOffered / static_cast<float>(offers.cols);
    whole.set(r, 0, mean);
    whole.set(r, 1, 1.0F / sqrtf(variance + epsilon));
  }
};

struct JoinSlopes {
  Tensor offers, whole;

  SHOAL_HOST_DEVICE void operator()(Index r) const {
    whole.set(r, 2, mean_offer(offers, r, 0));
    whole.set(r, 3, mean_offer(offers, r, 1));
  }
};

}  // namespace

void SplitNorm::declare(Setup& setup, Index width) {
  width_ = width;
  saved_ = setup.scratch(kShared + kOffered, Lifetime::saved, DType::f32);
  forward_offers_ = setup.scratch(kOffered * setup.tensor_ranks(), Lifetime::forward, DType::f32);
  backward_offers_ = setup.scratch(kOffered * setup.tensor_ranks(), Lifetime::backward, DType::f32);
  setup.takes({.joined = {1, Placement::shard(1), kOffered * setup.tensor_ranks()}});
}

SplitNorm::Rows SplitNorm::rows(const Pass& pass) const {
  if (!is_active(pass)) {
    return {};
  }
  const Tensor saved = pass.scratch(saved_);
  return {saved.columns(0, kShared), saved.columns(kShared, kOffered), pass.split().of(width_).begin};
}

Tensor SplitNorm::gather(const Pass& pass, const Tensor& mine, Scratch room) {
  const Tensor offers = pass.scratch(room);
  pass.links().reshard(Placement::shard(1), Placement::replicate(), offers.cols, mine, {offers});
  return offers;
}

void SplitNorm::measure(const Pass& pass, const Tensor& x, float epsilon) const {
  if (const Rows norms = rows(pass); norms.exist()) {
    for_packed_rows(pass.device(), x.rows, OfferMoments{x, norms.mine});
    for_each(pass.device(), x.rows,
             JoinMoments{gather(pass, norms.mine, forward_offers_), norms.whole, epsilon});
  }
}

void SplitNorm::share_slopes(const Pass& pass) const {
  const Rows norms = rows(pass);
  for_each(pass.device(), norms.whole.rows,
           JoinSlopes{gather(pass, norms.mine, backward_offers_), norms.whole});
}

}  // namespace shoal
