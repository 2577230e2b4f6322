#include "shoal/framework/launch_packs.h"
#include "shoal/layers/dense/softmax.h"
#include "shoal/layers/moe/mix.h"

namespace shoal {
namespace {

struct Mixture {
  Mix::Members members;
  Tensor shares, experts;
  Index width;

  SHOAL_HOST_DEVICE Index own_count() const { return members.own.end - members.own.begin; }

  SHOAL_HOST_DEVICE Index expert_of(Index member) const {
    return member < own_count() ? members.own.begin + member : members.common.begin + member - own_count();
  }

  SHOAL_HOST_DEVICE Tensor band(const Tensor& all, Index expert) const {
    return all.columns(expert * width, width);
  }
};

struct Forward {
  Mixture mixture;
  Tensor logits, y;

  SHOAL_HOST_DEVICE void find_shares(Index r) const {
    const Softmax softmax = Softmax::of(logits.cols, [&](Index member) { return logits(r, member); });
    for (Index member = 0; member < logits.cols; ++member) {
      mixture.shares.set(r, member, softmax(logits(r, member)));
    }
  }

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    if (lanes.leader()) {
      find_shares(r);
    }
    lanes.meet();
    lanes.each(y.cols, [&](Index c) {
      Pack sums;
      for (Index member = 0; member < logits.cols; ++member) {
        sums = sums + mixture.shares(r, member) *
                          load(mixture.band(mixture.experts, mixture.expert_of(member)), r, c);
      }
      store(y, r, c, sums);
    });
  }
};

struct Backward {
  Mixture mixture;
  Tensor dy, slopes;
  GradTensor d_logits, d_experts;

  // The first gate to write the gradient also clears that of the experts which are not its members.
  SHOAL_HOST_DEVICE void clear(Index r, PackLanes lanes, Index begin, Index end) const {
    const Tensor gap = d_experts.tensor.columns(begin * mixture.width, (end - begin) * mixture.width);
    lanes.each(d_experts.accumulate ? 0 : gap.cols, [&](Index c) { store(gap, r, c, Pack()); });
  }

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    clear(r, lanes, 0, mixture.members.own.begin);
    clear(r, lanes, mixture.members.own.end, mixture.members.common.begin);
    float mean = 0;
    for (Index member = 0; member < slopes.cols; ++member) {
      const Index expert = mixture.expert_of(member);
      const float share = mixture.shares(r, member);
      const float slope = lanes.sum(dy.cols, [&](Index c) {
        const Pack gradient = load(dy, r, c);
        store(GradTensor{mixture.band(d_experts.tensor, expert), d_experts.accumulate}, r, c,
              share * gradient);
        return gradient * load(mixture.band(mixture.experts, expert), r, c);
      });
      mean += share * slope;
      if (lanes.leader()) {
        slopes.set(r, member, slope);
      }
    }
    for (Index member = 0; lanes.leader() && member < slopes.cols; ++member) {
      d_logits.put(r, member, mixture.shares(r, member) * (slopes(r, member) - mean));
    }
  }
};

}  // namespace

Mix::Mix(Setup& setup, Index width, Members members) : members_(members) {
  setup.works_on_any_rows();
  const Index count = setup.input_width(0);
  ensure(count == members.own.size() + members.common.size() &&
             members.common.end * width == setup.input_width(1),
         "the gate '{}' does not fit its experts", setup.name());
  setup.output(width);
  setup.spelled_as("mix",
                   fmt::format("dim = {}\nown = [{}, {}]\ncommon = [{}, {}]\n", width, members.own.begin,
                               members.own.end, members.common.begin, members.common.end));
  setup.keep_input(1);
  setup.has_no_side_work();
  shares_ = setup.scratch(count, Lifetime::saved, DType::f32);
  slopes_ = setup.scratch(count, Lifetime::backward, DType::f32);
}

void Mix::forward(const Pass& pass) {
  const Tensor y = pass.output();
  for_packed_rows(pass.device(), y.rows,
                  Forward{{members_, pass.scratch(shares_), pass.input(1), y.cols}, pass.input(0), y});
}

void Mix::backward(const Pass& pass) {
  const Tensor dy = pass.output_grad();
  for_packed_rows(pass.device(), dy.rows,
                  Backward{{members_, pass.scratch(shares_), pass.input(1), dy.cols},
                           dy,
                           pass.scratch(slopes_),
                           pass.grad(0),
                           pass.grad(1)});
}

}  // namespace shoal
