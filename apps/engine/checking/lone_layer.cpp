#include "shoal/engine/checking/lone_layer.h"

#include <algorithm>
#include <numeric>

#include "shoal/engine/checking/gradient_check.h"

namespace shoal {
namespace {

constexpr const char* kName = "layer";
constexpr Index kLongestSequence = 128;

// Moves a micro-batch's rows between a port and the device.
class PortLayer : public Layer {
 protected:
  explicit PortLayer(LoneLayer::Port& port) : port_(port) {}

  void give(const Pass& pass, const Tensor& to) const {
    const auto first = port_.given.begin() + pass.slice().tokens.begin * port_.width;
    write_tensor(pass.device(), to, {first, first + to.rows * to.cols});
  }

  void take(const Pass& pass, const Tensor& from) const {
    const auto first = port_.taken.begin() + pass.slice().tokens.begin * port_.width;
    std::ranges::copy(read_tensor(pass.device(), from), first);
  }

 private:
  LoneLayer::Port& port_;
};

class Source final : public PortLayer {
 public:
  Source(Setup& setup, LoneLayer::Port& port) : PortLayer(port) { setup.output(port.width); }

  void forward(const Pass& pass) override { give(pass, pass.output()); }
  void backward(const Pass& pass) override { take(pass, pass.output_grad()); }
};

// It comes last among its value's readers, so it overwrites the gradient.
class Reader final : public PortLayer {
 public:
  Reader(Setup& /*setup*/, LoneLayer::Port& port) : PortLayer(port) {}

  void forward(const Pass& pass) override { take(pass, pass.input(0)); }
  void backward(const Pass& pass) override { give(pass, pass.grad(0).tensor); }
};

BatchSchema schema_of_sequences() {
  return {.fields = {{"id"}}, .longest_sequence = kLongestSequence};
}

std::string name_of(const Parameter& parameter) {
  return fmt::format("parameter '{}'", parameter.name.substr(parameter.name.find('.') + 1));
}

}  // namespace

LoneLayer::LoneLayer(Device& device, const AddLayer& add_layer, const LayerExample& example,
                     Conditions conditions)
    : conditions_(std::move(conditions)),
      tokens_(std::accumulate(conditions_.lengths.begin(), conditions_.lengths.end(), Index{0})),
      graph_(device, schema_of_sequences(), {RandomKey(1), conditions_.type}),
      builder_(device, graph_.schema(), conditions_.pads),
      batch_(build_batch()) {
  require(!example.input_widths.empty() && std::ranges::min(example.input_widths) > 0,
          "the example needs one or more inputs, each of width 1 or more");
  std::vector<Value> inputs;
  for (const Index width : example.input_widths) {
    const std::string name = fmt::format("input {}", inputs.size());
    inputs.push_back(
        graph_.add<Source>(name, {graph_.find("id")}, name, add_port(inputs_, name, width, false)));
  }
  LayerSpec spec{graph_, kName, inputs, Options::from_text(example.keys, "the example")};
  const Value output = add_layer(spec);
  spec.options.refuse_unknown_keys();

  std::vector<Value> read = conditions_.shares_inputs ? inputs : std::vector<Value>{};
  read.push_back(output);
  for (const Value value : read) {
    const std::string name = "reader of " + graph_.info(value).name;
    graph_.add<Reader>(name, {value}, name, add_port(readers_, name, graph_.info(value).width, true));
  }
  graph_.finish();
  scramble_parameters(graph_.parameters());
}

const Batch& LoneLayer::build_batch() {
  const std::vector<Id> ids(kLongestSequence);
  std::vector<SampleView> samples;
  samples.reserve(conditions_.lengths.size());
  for (const Index length : conditions_.lengths) {
    samples.push_back({length, {ids.data()}});
  }
  // A rank has no sample if there are more ranks than samples.
  const BatchShare share =
      samples.empty() ? BatchShare(1, 2, 1) : BatchShare(count_of(samples), 1, 0, conditions_.micro_batches);
  return builder_.build(samples, share, {.step = 1, .inverse_tokens = 1});
}

// In padding a gradient is zero, and a value is anything finite, so here every other row is zero.
LoneLayer::Port& LoneLayer::add_port(std::deque<Port>& ports, std::string_view purpose, Index width,
                                     bool is_gradient) {
  const Index rows = batch_.jagged.tokens;
  std::vector<float> given = signed_uniforms(RandomKey(2).with(purpose), rows * width);
  for (Index row = tokens_; row < rows; row += is_gradient ? 1 : 2) {
    std::fill_n(given.begin() + row * width, width, 0.0F);
  }
  return ports.emplace_back(Port{width, std::move(given), std::vector<float>(rows * width)});
}

bool LoneLayer::reads_sequences() const {
  return std::ranges::any_of(graph_.data().nodes, &NodeInfo::reads_sequences);
}

std::vector<NamedMatrix> LoneLayer::variables() const {
  std::vector<NamedMatrix> all;
  for (const Port& port : inputs_) {
    const auto begin = port.given.begin();
    all.push_back({fmt::format("input {}", all.size()), port.width, {begin, begin + tokens_ * port.width}});
  }
  for (const Parameter& parameter : graph_.parameters().all()) {
    const Tensor values = parameter.within(graph_.parameters().values());
    all.push_back({name_of(parameter), values.cols, read_tensor(graph_.device(), values)});
  }
  return all;
}

void LoneLayer::assign(Index variable, const std::vector<float>& values) {
  if (variable < count_of(inputs_)) {
    std::ranges::copy(values, inputs_[variable].given.begin());
  } else {
    graph_.parameters().assign(graph_.parameters().all()[variable - count_of(inputs_)], values);
  }
}

std::pair<NamedMatrix, NamedMatrix> LoneLayer::cut_off_padding(const std::string& name,
                                                               const Port& port) const {
  const auto cut = port.taken.begin() + tokens_ * port.width;
  return {{name, port.width, {port.taken.begin(), cut}}, {name, port.width, {cut, port.taken.end()}}};
}

LoneLayer::Outcome LoneLayer::run() {
  graph_.bind(batch_, true);
  for (Index micro_batch = 0; micro_batch < count_of(batch_.slices); ++micro_batch) {
    graph_.poison_buffers();
    graph_.select(micro_batch);
    graph_.forward();
    graph_.backward();
  }

  Outcome outcome;
  std::tie(outcome.output, outcome.padding_output) = cut_off_padding("the output", readers_.back());
  for (std::size_t i = 0; i < outcome.output.values.size(); ++i) {
    outcome.loss += double{outcome.output.values[i]} * readers_.back().given[i];
  }
  for (std::size_t input = 0; input < inputs_.size(); ++input) {
    std::vector<float>& gradient = inputs_[input].taken;
    if (conditions_.shares_inputs) {
      std::ranges::transform(gradient, readers_[input].given, gradient.begin(), std::minus());
    }
    auto [rows, padding] = cut_off_padding(fmt::format("the gradient of input {}", input), inputs_[input]);
    outcome.gradients.push_back(std::move(rows));
    outcome.padding_gradients.push_back(std::move(padding));
  }
  for (const Parameter& parameter : graph_.parameters().all()) {
    const Tensor gradient = parameter.within(graph_.parameters().gradients());
    outcome.gradients.push_back(
        {"the gradient of " + name_of(parameter), gradient.cols, read_tensor(graph_.device(), gradient)});
  }
  return outcome;
}

}  // namespace shoal
