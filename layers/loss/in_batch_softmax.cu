#include "shoal/comm/group.h"
#include "shoal/framework/gemm.h"
#include "shoal/framework/launch.h"
#include "shoal/framework/reduce.h"
#include "shoal/layers/loss/in_batch_softmax.h"
#include "shoal/layers/loss/item_frequencies.h"
#include "shoal/layers/loss/row_loss.h"

namespace shoal {
namespace {

struct ListItems {
  Bags bags;
  Id* ids;
  std::int32_t* present;

  SHOAL_HOST_DEVICE void operator()(Index t) const {
    const bool has_item = bags.offsets[t + 1] > bags.offsets[t];
    ids[t] = has_item ? bags.ids[bags.offsets[t]] : 0;
    present[t] = has_item ? 1 : 0;
  }
};

// This rank's queries against the items of all ranks.
struct Logits {
  Tensor dots;
  const Id* ids;
  const std::int32_t* present;
  const float* log_counts;
  float inverse_temperature;
  Index first;  // The column of the first row's own item.

  // Another copy of a row's own item is no negative. A row without an item is neither one, nor has any.
  SHOAL_HOST_DEVICE bool competes(Index t, Index j) const {
    const Index own = first + t;
    return j == own || (present[own] != 0 && present[j] != 0 && ids[j] != ids[own]);
  }

  SHOAL_HOST_DEVICE float operator()(Index t, Index j) const {
    const float logit = dots.row<float>(t)[j] * inverse_temperature - log_counts[j];
    return competes(t, j) ? logit : -INFINITY;
  }

  SHOAL_HOST_DEVICE float log_sum(Index t, Lanes lanes) const {
    const float highest = lanes.highest(dots.cols, [&](Index j) { return (*this)(t, j); });
    return highest +
           logf(lanes.sum(dots.cols, [&](Index j) { return exponential((*this)(t, j) - highest); }));
  }
};

struct RankOwnItems {
  Logits logits;
  Tensor outputs;

  SHOAL_HOST_DEVICE void operator()(Index t, Lanes lanes) const {
    const float own = logits(t, logits.first + t);
    const float log_sum = logits.log_sum(t, lanes);
    const float rank = lanes.sum(logits.dots.cols, [&](Index j) { return logits(t, j) < own ? 0.0F : 1.0F; });
    if (lanes.leader()) {
      outputs.set(t, 0, log_sum - own);
      outputs.set(t, 1, logits.present[logits.first + t] != 0 ? rank : 0);
    }
  }
};

struct LossAndSlopes {
  Logits logits;
  RowLoss::Scales scales;
  Tensor d_dots;

  SHOAL_HOST_DEVICE void operator()(Index t, Lanes lanes) const {
    if (t >= logits.dots.rows) {
      lanes.each(d_dots.cols, [&](Index j) { d_dots.set(t, j, 0); });
      scales.losses[t] = 0;
      return;
    }
    const Index own = logits.first + t;
    const float log_sum = logits.log_sum(t, lanes);
    const float scale = scales(t) * logits.inverse_temperature;
    lanes.each(d_dots.cols, [&](Index j) {
      d_dots.set(t, j, scale * (exponential(logits(t, j) - log_sum) - (j == own ? 1.0F : 0.0F)));
    });
    if (lanes.leader()) {
      scales.losses[t] = scales(t) * (log_sum - logits(t, own));
    }
  }
};

class InBatchSoftmax final : public Layer {
 public:
  InBatchSoftmax(Setup& setup, Options& options)
      : device_(setup.graph().device()),
        ranks_(setup.graph().service<Group>().device()),
        loss_(setup, 3, options),
        inverse_temperature_(static_cast<float>(1 / options.number("temperature", 0.05, {1e-4, 1e4}))),
        item_field_(setup.bag_field(2)) {
    setup.require(setup.input_width(0) == setup.input_width(1), "'{}' has width {}, but '{}' has width {}",
                  setup.input_name(0), setup.input_width(0), setup.input_name(1), setup.input_width(1));
    setup.require(setup.input_width(0) > 1, "'{}' has width 1, but vectors are needed here",
                  setup.input_name(0));
    setup.require(!setup.graph().schema().fields[item_field_].has_lists,
                  R"('{}' holds lists, but a row has one item; name a column with type = "id")",
                  setup.input_name(2));
    if (options.flag("log_q", true)) {
      frequencies_.emplace(setup);
    }
    setup.keep_input(0);
    setup.takes(extras(setup.input_info(0)));
    loss_.add_head(setup, RowHead::Kind::in_batch, [this] { return outputs_.view(); });
  }

  void forward(const Pass& pass) override {
    const Tensor queries = pass.input(0).slice(0, pass.jagged().samples);
    gather_items(pass);
    gemm(device_, queries, transposed(items_.view()), {dots_.resize(queries.rows, ids_.size())});
    if (!pass.training()) {
      const Tensor outputs = outputs_.resize(pass.tokens(), 2);
      outputs_.clear();
      for_rows(device_, queries.rows, RankOwnItems{logits(pass), outputs});
    }
  }

  void backward(const Pass& pass) override {
    const Tensor queries = pass.input(0);
    const Tensor d_dots = d_dots_.resize(queries.rows, ids_.size(), queries.type);
    for_rows(device_, queries.rows, LossAndSlopes{logits(pass), loss_.begin_backward(pass), d_dots});
    loss_.add_to_total(pass);
    gemm(device_, d_dots, items_.view(), pass.grad(0));

    const Tensor d_items = exchanged_.view();
    gemm(device_, transposed(d_dots), queries, {d_items});
    sum_over_ranks(d_items);
    const Index live = pass.jagged().samples;
    const GradTensor mine = pass.grad(1);
    copy_tensor(device_, d_items.slice(first_of_mine(pass), live),
                {mine.tensor.slice(0, live), mine.accumulate});
    if (!mine.accumulate) {
      zero_tensor(device_, mine.tensor.slice(live, queries.rows - live));
    }
  }

 private:
  Extras extras(const ValueInfo& queries) const {
    constexpr Index kWord = sizeof(float);
    const Index width = padded(queries.width);
    const Index fixed = frequencies_ ? ItemFrequencies::held_bytes() : 0;
    // The dots and the items come in fp32 and in the queries' type.
    const auto held = [=, pair = kWord + size_of(queries.type)](const NodeLoad& load) {
      return fixed + (load.rows + width) * padded(load.samples) * pair;
    };
    // The ranks sum the vectors, their gradients, the ids and their presence.
    return {.held_bytes = held,
            .products_per_pair = queries.width,
            .summed_for = [per_sample = 2 * width * kWord + Index{sizeof(Id)} + kWord](Index samples) {
              return samples * per_sample;
            }};
  }

  static Index first_of_mine(const Pass& pass) {
    return pass.slice().places.begin - pass.slice().micro_batch.begin;
  }

  void sum_over_ranks(const Tensor& parts) const {
    ranks_.all_reduce(parts.data, parts.rows * parts.stride, DType::f32, Reduction::sum);
  }

  // Each rank fills its own rows of zeros, so their sum is exact, however uneven the ranks.
  void gather_items(const Pass& pass) {
    const Index count = pass.slice().micro_batch.size();
    const Index first = first_of_mine(pass);
    const Tensor mine = pass.input(1).slice(0, pass.jagged().samples);
    const Tensor all = exchanged_.resize(count, mine.cols);
    ids_.resize(count);
    present_.resize(count);
    log_counts_.resize(count);
    exchanged_.clear();
    ids_.fill_bytes(0);
    present_.fill_bytes(0);
    copy_tensor(device_, mine, {all.slice(first, mine.rows)});
    for_each(device_, mine.rows,
             ListItems{pass.batch().bags[item_field_], ids_.data() + first, present_.data() + first});
    sum_over_ranks(all);
    ranks_.all_reduce(ids_.data(), count, DType::i64, Reduction::sum);
    ranks_.all_reduce(present_.data(), count, DType::i32, Reduction::sum);
    copy_tensor(device_, all, {items_.resize(count, mine.cols, mine.type)});
    if (frequencies_) {
      frequencies_->look_up(pass, ids_.data(), present_.data(), count, log_counts_.data());
    } else {
      log_counts_.fill_bytes(0);
    }
  }

  Logits logits(const Pass& pass) const {
    return {dots_.view(),       ids_.data(),          present_.data(),
            log_counts_.data(), inverse_temperature_, first_of_mine(pass)};
  }

  Device& device_;
  Communicator& ranks_;
  RowLoss loss_;
  float inverse_temperature_;
  int item_field_;
  std::optional<ItemFrequencies> frequencies_;

  // For each item of the micro-batch.
  Array<Id> ids_{device_};
  Array<std::int32_t> present_{device_};
  Array<float> log_counts_{device_};
  TensorBuffer exchanged_{device_};  // In fp32: the vectors, and then their gradients.
  TensorBuffer items_{device_};
  // For each query.
  TensorBuffer dots_{device_};
  TensorBuffer d_dots_{device_};
  TensorBuffer outputs_{device_};
};

}  // namespace

Value make_in_batch_softmax(LayerSpec& spec) {
  return spec.add<InBatchSoftmax>(spec.options);
}

}  // namespace shoal
