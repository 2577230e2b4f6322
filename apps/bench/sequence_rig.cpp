#include "shoal/bench/sequence_rig.h"

namespace shoal {
namespace {

// Its output is written from outside, like that of a lookup.
class GivenInput final : public Layer {
 public:
  GivenInput(Setup& setup, Index width) { setup.output(width); }

  void forward(const Pass& /*pass*/) override {}
  void backward(const Pass& /*pass*/) override {}
};

class GivenGradient final : public Layer {
 public:
  GivenGradient(Setup& /*setup*/, const Tensor& gradient) : gradient_(gradient) {}

  void forward(const Pass& /*pass*/) override {}
  void backward(const Pass& pass) override {
    pass.device().copy(pass.grad(0).tensor.data, gradient_.data, gradient_.bytes());
  }

 private:
  Tensor gradient_;
};

}  // namespace

JaggedBatch::JaggedBatch(Device& device, const std::vector<Index>& lengths, const std::vector<Index>& targets,
                         Index padding)
    : offsets_(device),
      targets_(device, std::vector<std::int32_t>(targets.begin(), targets.end())),
      tags_(device),
      facts_(device, std::vector<StepFacts>(1)) {
  std::vector<std::int32_t> offsets{0};
  std::vector<std::int64_t> tags;
  Index longest = 1;
  for (Index sample = 0; sample < count_of(lengths); ++sample) {
    for (Index position = 0; position < lengths[sample]; ++position) {
      tags.push_back(Jagged::make_tag(sample, position));
    }
    offsets.push_back(static_cast<std::int32_t>(tags.size()));
    longest = larger(longest, lengths[sample]);
  }
  tags.resize(tags.size() + padding, Jagged::kPadding);
  offsets_.assign(offsets);
  tags_.assign(tags);
  const Extent samples{0, count_of(lengths)};
  batch_.jagged = {samples.size(), count_of(tags), longest, offsets_.data(), tags_.data(), targets_.data()};
  batch_.outline = {offsets, {targets.begin(), targets.end()}, padding};
  batch_.facts = facts_.data();
  batch_.slices = {{samples, samples, samples, {0, count_of(tags)}}};
}

LayerRig::LayerRig(Device& device, const JaggedBatch& batch, Index width, DType type, bool tuned,
                   const AddLayers& add_layers)
    : alone_(make_solo_communicator(&device)),
      mixtures_(device, *alone_, *alone_),
      graph_(device, {{{"item"}}, batch.jagged().longest}, {RandomKey(1), type, tuned}),
      dy_(device),
      x_(graph_.add<GivenInput>("x", {graph_.find("item")}, "x", width)) {
  graph_.provide(mixtures_);
  graph_.leave_to_tables(x_);
  y_ = add_layers(graph_, x_);
  graph_.pin(y_);
  graph_.add<GivenGradient>("dy", {y_}, "dy", dy_.resize(batch.jagged().tokens, width, type));
  graph_.pin(x_);
  graph_.finish();
  graph_.bind(batch.batch(), true);
}

void LayerRig::run() {
  graph_.forward();
  graph_.backward();
}

StuStack::StuStack(Device& device, const JaggedBatch& batch, Index width, Index blocks,
                   const StuConfig& config, DType type, bool tuned)
    : LayerRig(device, batch, width, type, tuned, [&](Graph& graph, Value x) {
        for (Index block = 0; block < blocks; ++block) {
          const std::string name = fmt::format("l{}", block);
          x = add_stu_block(graph, name, x, name, config);
        }
        return x;
      }) {}

MoeRig::MoeRig(Device& device, const JaggedBatch& batch, Index width, const MoeConfig& config, DType type,
               bool tuned)
    : LayerRig(device, batch, width, type, tuned,
               [&](Graph& graph, Value x) { return add_moe(graph, "moe", x, "moe", config); }) {}

std::vector<Tensor> MoeRig::results() {
  std::vector<Tensor> all{y(), dx()};
  const ParameterStore& store = graph().parameters();
  for (const Parameter& parameter : store.all()) {
    all.push_back(parameter.within(store.gradients()));
  }
  return all;
}

}  // namespace shoal
