#include "shoal/layers/sequence/position_layers.h"

#include "shoal/layers/sequence/positions.h"

namespace shoal {
namespace {

constexpr Index kMostRows = Index{1} << 21;

Initializer table_initializer(Index rows) {
  return Initializer::uniform(std::sqrt(1 / static_cast<double>(rows)));
}

class PositionLayer final : public Layer {
 public:
  // With no `time_buckets` it reads no times.
  PositionLayer(Setup& setup, const PositionRule& rule, Index positions, Index time_buckets)
      : rule_(rule), name_(setup.name()) {
    setup.works_on_sequences();
    setup.expect_inputs(1);
    const Index width = setup.input_width(0);
    alpha_ = std::sqrt(static_cast<float>(width));
    by_position_ = &setup.parameter("position_weight", {positions, width}, table_initializer(positions));
    if (time_buckets > 0) {
      by_time_ = &setup.parameter("time_weight", {time_buckets + 1, width}, table_initializer(time_buckets));
      time_field_ = setup.field_named("time");
    }
    setup.output(width);
    setup.has_no_side_work();
  }

  void forward(const Pass& pass) override {
    PositionRule rule = rule_;
    PositionTables tables{pass.weight(*by_position_)};
    if (by_time_ != nullptr) {
      rule.times = pass.batch().fields[time_field_];
      tables.times = pass.weight(*by_time_);
    }
    positions_.of(pass, pass.device(), pass.tuned(), name_)
        .add(pass.jagged(), rule, tables, alpha_, pass.input(0), pass.output());
  }

  void backward(const Pass& pass) override {
    positions_[pass].backward(
        alpha_, pass.output_grad(), pass.grad(0),
        {pass.gradient(*by_position_), by_time_ != nullptr ? pass.gradient(*by_time_) : Tensor{}});
  }

 private:
  PositionRule rule_;
  std::string name_;
  BySlot<Positions> positions_;
  float alpha_ = 1;
  const Parameter* by_position_ = nullptr;
  const Parameter* by_time_ = nullptr;
  int time_field_ = -1;
};

Index read_positions(LayerSpec& spec) {
  const Index enough = smaller(spec.graph.longest_sequence(spec.view()) + 1, kMostRows);
  // Each contextual token has a row of its own.
  return spec.options.integer("positions", enough,
                              {larger<Index>(spec.graph.contextual(spec.view()), 1), kMostRows});
}

}  // namespace

Value make_position(LayerSpec& spec) {
  return spec.add<PositionLayer>(PositionRule{}, read_positions(spec), 0);
}

Value make_timestamp_position(LayerSpec& spec) {
  const PositionRule rule{
      .contextual = static_cast<std::int32_t>(spec.graph.contextual(spec.view())),
      .has_log_buckets = spec.options.choice("bucket_by", {"sqrt", "log"}, "sqrt") == "log",
      .increment = static_cast<float>(spec.options.number("increment", 60, {1e-3, 1e12}))};
  const Index time_buckets = spec.options.integer("time_buckets", 2048, {1, kMostRows});
  return spec.add<PositionLayer>(rule, read_positions(spec), time_buckets);
}

}  // namespace shoal
