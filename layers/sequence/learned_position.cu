#include "shoal/framework/launch_packs.h"
#include "shoal/layers/sequence/learned_position.h"

namespace shoal {
namespace {

struct PositionForward {
  Jagged jagged;
  Tensor x, table, y;
  float scale;
  Dropout dropout;

  SHOAL_HOST_DEVICE void operator()(Index t, PackLanes lanes) const {
    const Dropout::Row keep = dropout.row(t);
    const Index position = larger(jagged.position(t), 0);
    lanes.each(x.cols, [&](Index c) {
      store(y, t, c, factors(keep, c) * (scale * load(x, t, c) + load(table, position, c)));
    });
  }
};

struct PositionBackward {
  Tensor dy, d_sum;
  GradTensor dx;
  float scale;
  Dropout dropout;

  SHOAL_HOST_DEVICE void operator()(Index t, PackLanes lanes) const {
    const Dropout::Row keep = dropout.row(t);
    lanes.each(dy.cols, [&](Index c) {
      const Pack gradient = factors(keep, c) * load(dy, t, c);
      store(d_sum, t, c, gradient);
      store(dx, t, c, scale * gradient);
    });
  }
};

// One element of the table at a time, summed over the samples that are long enough.
struct TableBackward {
  Jagged jagged;
  Tensor d_sum, d_table;

  SHOAL_HOST_DEVICE void operator()(Index element, Lanes lanes) const {
    const Index position = element / d_table.cols;
    const Index c = element % d_table.cols;
    const float total = lanes.sum(jagged.samples, [&](Index sample) {
      const Index t = jagged.offsets[sample] + position;
      return t < jagged.offsets[sample + 1] ? d_sum(t, c) : 0.0F;
    });
    if (lanes.leader()) {
      d_table.row<float>(position)[c] += total;
    }
  }
};

class LearnedPosition final : public Layer {
 public:
  LearnedPosition(Setup& setup, Index max_length, Initializer initializer, float dropout_rate)
      : table_(setup.parameter("weight", {max_length, setup.input_width(0)}, initializer)),
        scale_(std::sqrt(static_cast<float>(table_.cols()))),
        dropout_rate_(dropout_rate),
        site_(setup.draw_site("dropout")),
        d_sum_(setup.scratch(table_.cols(), Lifetime::backward)) {
    setup.output(table_.cols());
  }

  void forward(const Pass& pass) override {
    for_packed_rows(pass.device(), pass.tokens(),
                    PositionForward{pass.jagged(), pass.input(0), pass.master(table_), pass.output(), scale_,
                                    pass.dropout(site_, dropout_rate_)});
  }

  void backward(const Pass& pass) override {
    for_packed_rows(pass.device(), pass.tokens(),
                    PositionBackward{pass.output_grad(), pass.scratch(d_sum_), pass.grad(0), scale_,
                                     pass.dropout(site_, dropout_rate_)});
    pass.beside([&] {
      for_rows(pass.device(), pass.jagged().longest * table_.cols(),
               TableBackward{pass.jagged(), pass.scratch(d_sum_), pass.gradient(table_)});
    });
  }

 private:
  const Parameter& table_;
  float scale_;
  float dropout_rate_;
  DrawSite site_;
  Scratch d_sum_;
};

}  // namespace

Index read_max_length(LayerSpec& spec) {
  const Index longest = spec.graph.longest_sequence(spec.view());
  const Index max_length = spec.options.integer("max_length", longest, {1, Index{1} << 22});
  require(max_length >= longest, "{}: {} is less than {}, {}", spec.options.where("max_length"), max_length,
          spec.graph.schema().has_candidates() ? "the most tokens of a sample" : "data.max_history", longest);
  return max_length;
}

Value make_learned_position(LayerSpec& spec) {
  const Index width = spec.sole_input_width();
  const Index max_length = read_max_length(spec);
  const bool xavier =
      spec.options.choice("init", {"xavier_normal", "truncated_normal"}, "xavier_normal") == "xavier_normal";
  const Initializer initializer =
      xavier ? Initializer::xavier_normal(max_length, width)
             : Initializer::truncated_normal(1 / std::sqrt(static_cast<double>(width)));
  return spec.add<LearnedPosition>(max_length, initializer, spec.rate("dropout"));
}

}  // namespace shoal
